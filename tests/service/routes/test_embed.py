import numpy as np
import pytest

from tests.service.raw_http import get_status_and_code
from tests.tiny import make_random_png

TEXTS = ["seven " * 300, "7", "数字7", "a & b = c"]


def test_every_way_to_send_texts_gives_the_same_unit_vectors(digits_server):
    client = digits_server.client
    response = client.get("/embed", params={"text": TEXTS}).json()
    assert np.linalg.norm(response["embeddings"], axis=1) == pytest.approx(1, abs=1e-5)
    assert np.shape(response["embeddings"]) == (4, response["dim"])
    assert response["truncated"] == [True, False, False, False]
    for other in [
        client.post("/embed", json={"text": TEXTS}),
        client.post("/embed", data={"text": TEXTS}),
        client.post("/embed", params={"text": TEXTS}),
        client.post("/embed", files=[("text", (None, text)) for text in TEXTS]),
    ]:
        assert other.json() == response
    assert (
        client.post("/embed", json={"text": "7"}).json()["embeddings"]
        == response["embeddings"][1:2]
    )


def test_images_are_embedded_in_order(digits_server):
    files = [make_random_png(seed) for seed in range(3)]
    response = digits_server.client.post("/embed", files=[("file", file) for file in files]).json()
    expected = [
        digits_server.client.post("/embed", content=file).json()["embeddings"][0] for file in files
    ]
    np.testing.assert_allclose(response["embeddings"], expected, atol=1e-5)
    assert response["truncated"] == [False] * 3


def test_error_names_the_index_of_the_invalid_image(digits_server):
    response = digits_server.client.post(
        "/embed", files=[("file", make_random_png(0)), ("file", b"junk")]
    )
    assert get_status_and_code(response) == (422, "not_an_image")
    assert response.json()["error"]["message"].startswith("Image 2 of 2")


@pytest.mark.parametrize(
    ("method", "url", "body", "code"),
    [
        ("GET", "/embed", {}, "missing_option"),
        ("GET", "/embed?text=", {}, "empty_text"),
        ("GET", "/embed?text=%ff", {}, "bad_encoding"),
        ("POST", "/embed", {}, "missing_input"),
        ("POST", "/embed", {"json": {"text": []}}, "missing_input"),
        ("POST", "/embed", {"json": {"text": [7]}}, "bad_option"),
        ("POST", "/embed", {"json": ["seven"]}, "bad_json"),
        ("POST", "/embed", {"content": b'{"text": ["\\ud800"]}'}, "bad_json"),
        ("POST", "/embed?text=a", {"content": make_random_png(0)}, "mixed_input"),
    ],
)
def test_bad_input_names_its_cause(digits_server, method, url, body, code):
    assert get_status_and_code(digits_server.client.request(method, url, **body)) == (422, code)
