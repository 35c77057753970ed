"""Every route that reports `confident` or `present` applies the model's pixel statistics."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from model.artifact.loading import CONFIG_FILE, EXAMPLES_FILE
from model.scoring.input_distribution import extract_pixel_features, fit_input_distribution
from model.scoring.open_set import OpenSetDetectors
from tests.model.scoring.textures import GREEN, RED, generate_textures
from tests.service.serving import serve
from tests.tiny import encode_image


def generate_files(count, colour, seed):
    return [
        encode_image(Image.fromarray(x)) for x in generate_textures(count, colour, seed, size=16)
    ]


(RELATED,), (UNRELATED,) = generate_files(1, RED, seed=1), generate_files(1, GREEN, seed=2)


@pytest.fixture(scope="module")
def client(tiny_model, tmp_path_factory):
    """Serves a model whose cosine threshold accepts every image, with statistics of red ones."""
    directory = shutil.copytree(tiny_model, tmp_path_factory.mktemp("statistics") / "model")
    features = extract_pixel_features(generate_textures(200, RED, seed=0, size=16))
    distribution = fit_input_distribution(features, np.zeros(len(features), np.intp))
    (directory / EXAMPLES_FILE).write_bytes(OpenSetDetectors(None, distribution).to_bytes())
    config = json.loads((directory / CONFIG_FILE).read_bytes())
    config["calibration"] |= {"min_similarity": -1, "input_distribution": True}
    (directory / CONFIG_FILE).write_text(json.dumps(config))
    with serve(model=directory) as server:
        yield server.client


def post(client, path, image, **options):
    return client.post(path, content=image, params=options).raise_for_status().json()


def test_zero_shot_routes(client):
    files = [("file", RELATED), ("file", UNRELATED)]
    batch = client.post("/classify/batch", files=files, params={"labels": "a"}).json()["results"]
    assert [result["confident"] for result in batch] == [True, False]
    for image, expected in ((RELATED, True), (UNRELATED, False)):
        assert post(client, "/classify", image, labels="a")["confident"] is expected
        assert post(client, "/tag", image, labels="a")["tags"][0]["present"] is expected


@pytest.mark.parametrize(("colour", "expected"), [(RED, True), (GREEN, False)])
def test_few_shot_routes(client, colour, expected):
    # A single example has the low prior threshold, so only the pixel statistics can reject.
    (example,), collection = generate_files(1, colour, seed=3), f"few-shot-{expected}"
    post(client, "/gallery", example, collection=collection, label="a", metadata='{"tags": ["a"]}')
    image = encode_image(Image.fromarray(generate_textures(1, colour, 4, size=16)[0]))
    for query, is_confident in ((image, expected), (example, True)):
        assert post(client, "/classify", query, collection=collection)["confident"] is is_confident
        (tag,) = post(client, "/tag", query, collection=collection)["tags"]
        assert tag["present"] is is_confident


@pytest.mark.parametrize(
    ("image", "expected"), [(RELATED, True), (UNRELATED, False)], ids=["related", "unrelated"]
)
def test_check_fit(client, image, expected):
    options = {"collection": f"search-{expected}"}
    post(client, "/gallery", image, **options)
    options["check_fit"] = True
    assert client.get("/search", params=options | {"q": "zebra"}).json()["confident"] is expected
    assert (
        client.post("/similar", params=options | {"text": "zebra"}).json()["confident"] is expected
    )
