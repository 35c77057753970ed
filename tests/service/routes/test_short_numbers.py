"""No route or command classifies a two-digit number as a single digit with confidence."""

import json

import numpy as np
import pytest
from PIL import Image

from service.cli import main
from tests.digits import load_sample_digits
from tests.model.ocr.test_multi_digit import compose_teen_numbers, compute_confident_masks
from tests.tiny import encode_image


@pytest.fixture(scope="module")
def number(digits_model):
    """A two-digit number that the image tower alone takes for a digit."""
    images = compose_teen_numbers()
    before, after = compute_confident_masks(digits_model, images)
    return encode_image(Image.fromarray(255 - images[np.flatnonzero(before & ~after)[0]]))


def test_no_route_is_confident(digits_server, number):
    post = digits_server.client.post
    assert not post("/classify", content=number).json()["confident"]
    assert not post("/classify/batch", content=number).json()["results"][0]["confident"]
    assert not any(tag["present"] for tag in post("/tag", content=number).json()["tags"])


def test_classify_command_is_not_confident(number, tmp_path, capsys):
    (tmp_path / "number.png").write_bytes(number)
    assert main(["classify", str(tmp_path), "--json"]) == 0
    assert not json.loads(capsys.readouterr().out)[0]["confident"]


def test_a_number_that_is_a_few_shot_class_stays_confident(digits_server, number):
    post, options = digits_server.client.post, {"collection": "marks"}
    seven = encode_image(Image.fromarray(load_sample_digits()[0][load_sample_digits()[1] == 7][0]))
    for label, example in (("teen", number), ("seven", seven)):
        post("/gallery", content=example, params=options | {"label": label}).raise_for_status()
    response = post("/classify", content=number, params=options).json()
    digits_server.client.delete("/collections/marks").raise_for_status()
    assert (response["label"], response["confident"]) == ("teen", True)
