import socket
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw

from clipserve import ApiError, Client, ClientError, Failure, UnreachableError
from tests.tiny import make_random_png

ROOT = Path(__file__).parents[2]
SEVEN = ROOT / "examples/seven.jpg"


def test_every_form_of_an_image_gets_the_same_prediction(client):
    rotated_jpeg, exif = BytesIO(), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open(SEVEN) as image, SEVEN.open("rb") as file:
        image.transpose(Image.Transpose.ROTATE_90).save(rotated_jpeg, "JPEG", exif=exif)
        small = image.resize((200, 200 * image.height // image.width))
        rotated = Image.open(rotated_jpeg)
        rotated.thumbnail((200, 200))
        forms = [SEVEN, str(SEVEN), SEVEN.read_bytes(), file, small, small.convert("CMYK"), rotated]
        predictions = [client.classify(form) for form in forms]
    assert [(prediction.label, prediction.confident) for prediction in predictions] == [
        ("7", True)
    ] * len(forms)
    assert predictions[0].model.fingerprint == client.model().fingerprint


def test_a_number_is_read_with_its_boxes(client):
    reading = client.read(SEVEN)
    (digit,) = reading.digits
    assert (reading.text, reading.confident, digit.label) == ("7", True, "7")
    assert digit.box[0] < digit.box[2]
    assert reading.model.fingerprint == client.model().fingerprint


def test_many_files_are_read_in_order_with_their_options(client, tmp_path):
    page = Image.new("L", (400, 100), "white")
    ImageDraw.Draw(page).text((20, 20), "12        3.50", font_size=48)
    results = client.read_many([page, b"words", tmp_path / "absent", SEVEN, page])
    assert [
        result.code if isinstance(result, Failure) else [number.text for number in result.numbers]
        for result in results
    ] == [["12", "3.50"], "not_an_image", "unreadable_file", ["7"], ["12", "3.50"]]
    assert client.read_many([page], region=(0, 0, 120, 100))[0].text == "12"
    assert client.read(page, pattern=r"\d\.\d\d").text == "3.50"
    with pytest.raises(ApiError, match="pattern"):
        client.read_many([page], pattern="(")


def test_a_single_string_is_one_label(client):
    assert [score.label for score in client.classify(SEVEN, "odd").scores] == ["odd"]
    assert client.classify(SEVEN, ["even", "odd"], template="{}").label == "odd"


def test_k_limits_the_scores(client):
    assert len(client.classify(SEVEN, k=2).scores) == 2
    assert [len(result.scores) for result in client.classify_many([SEVEN], k=3)] == [3]


def test_a_long_list_is_split_and_keeps_its_order(client, tmp_path):
    images = [SEVEN, b"words", tmp_path / "absent", bytes(500_000), *[SEVEN] * 5]
    results = client.classify_many(iter(images), (label for label in ["even", "odd"]))
    assert [result.code if isinstance(result, Failure) else result.label for result in results] == [
        "odd",
        "not_an_image",
        "unreadable_file",
        "too_large",
        *["odd"] * 5,
    ]
    with pytest.raises(TypeError, match="list of images"):
        client.classify_many(str(SEVEN))


def test_embeddings_of_long_lists_equal_those_of_single_inputs(client):
    texts, images = (
        [str(n) for n in range(29)] + ["7 " * 99],
        [make_random_png(n) for n in range(7)],
    )
    result = client.embed_texts(texts)
    assert result.truncated == [False] * 29 + [True]
    assert np.allclose(result.embeddings[17], client.embed_texts("17").embeddings[0], atol=0.01)
    individual_embeddings = [client.embed_images([image]).embeddings[0] for image in images]
    assert np.allclose(client.embed_images(images).embeddings, individual_embeddings, atol=0.01)
    assert client.embed_texts([]).embeddings == []


def test_one_bad_image_fails_an_embedding(client, tmp_path):
    with pytest.raises(ClientError, match=r"images\[1\]: No such file"):
        client.embed_images([SEVEN, tmp_path / "absent"])
    with pytest.raises(ApiError, match=r"images\[3:5\]"):
        client.embed_images([SEVEN] * 4 + [b"words"])


def test_preview_and_status(client):
    assert Image.open(BytesIO(client.preview(SEVEN))).width == client.model().image_size
    assert client.healthy()
    assert "clipserve_" in client.metrics()


def test_errors_carry_the_code_and_the_status(client, server):
    with pytest.raises(ApiError) as bad_image:
        client.classify(b"words")
    assert (bad_image.value.status, bad_image.value.code) == (422, "not_an_image")
    with Client(server.url, "wrong") as unauthorized_client, pytest.raises(ApiError) as rejected:
        unauthorized_client.model()
    assert (rejected.value.status, rejected.value.code) == (401, "unauthorized")
    with pytest.raises(ClientError) as bad_key:
        Client(server.url, "secret\nkey")
    assert "secret" not in str(bad_key.value)


def test_an_unreachable_service_raises():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = Client(f"127.0.0.1:{closed.getsockname()[1]}", retries=1)
        assert not client.healthy()
        with pytest.raises(UnreachableError, match="Cannot reach"):
            client.model()


def test_the_client_imports_no_server_package():
    code = "import sys, clipserve; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "client", text=True)
    assert not {"model", "service", "torch", "numpy", "PIL"} & set(loaded.split())
