import base64
import gzip
import json
from codecs import BOM_UTF8

import pytest
from PIL import Image

from tests.service.raw_http import get_status_and_code
from tests.tiny import encode_image, make_random_png

IMAGE = make_random_png(0)
BASE64 = base64.b64encode(IMAGE).decode()
URI = f"data:image/png;base64,{BASE64}"
LABELS = {"labels": ["odd", "even"]}


@pytest.mark.parametrize(
    "request_",
    [
        {"json": {"image": URI} | LABELS},
        {"json": {"image": BASE64, "template": None} | LABELS},
        {"json": {"image": base64.encodebytes(IMAGE).decode()}, "params": LABELS},
        {"json": {"image": base64.urlsafe_b64encode(IMAGE).decode().rstrip("=")} | LABELS},
        {"content": BOM_UTF8 + json.dumps({"image": URI} | LABELS).encode()},
        {"content": URI, "params": LABELS},
        {"data": {"image": URI} | LABELS},
        {"files": {"image": IMAGE}, "data": LABELS},
        {"files": {"image": (None, URI)}, "data": LABELS},
    ],
    ids=range(9),
)
def test_every_image_encoding_gives_the_same_response(digits_server, request_):
    expected = digits_server.client.post("/classify", content=IMAGE, params=LABELS).json()
    assert digits_server.client.post("/classify", **request_).json() == expected


def test_json_carries_several_images(digits_server):
    response = digits_server.client.post(
        "/classify/batch", json={"image": [URI, BASE64], "labels": "odd"}
    )
    assert [result["label"] for result in response.json()["results"]] == ["odd", "odd"]


def test_an_image_that_begins_like_a_form_is_an_image(digits_server):
    gif = encode_image(Image.new("L", (ord("="), 40)), "GIF")
    assert gif[6:7] == b"="
    assert digits_server.client.post("/embed", content=gif).status_code == 200


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"json": {"image": "https://example.com/seven.png"}}, "bad_data_uri"),
        ({"json": {"image": 7}}, "bad_data_uri"),
        ({"json": {"image": "七"}}, "bad_data_uri"),
        ({"content": gzip.compress(IMAGE)}, "compressed_body"),
        ({"content": b"x", "headers": {"Content-Encoding": "br"}}, "compressed_body"),
        ({"content": '{"text": "a"}'.encode("utf-16")}, "bad_encoding"),
    ],
    ids=range(6),
)
def test_a_body_that_cannot_be_read_names_the_cause(digits_server, request_, code):
    assert get_status_and_code(digits_server.client.post("/embed", **request_)) == (422, code)


def test_data_uris_and_files_keep_their_order(digits_server):
    other = make_random_png(1)
    parts = [("file", (None, URI)), ("file", other), ("image", (None, URI))]
    mixed = digits_server.client.post("/embed", files=parts).json()
    plain = digits_server.client.post(
        "/embed", files=[("file", image) for image in (IMAGE, other, IMAGE)]
    )
    assert mixed == plain.json()


@pytest.mark.parametrize(
    "body",
    ['{"label": "a"}', "label=a", iter([b'{"label":', b' "a"}'])],
    ids=["json", "form", "chunked"],
)
def test_unexpected_body_is_rejected(digits_server, body):
    response = digits_server.client.request("DELETE", "/gallery?collection=c", content=body)
    assert get_status_and_code(response) == (422, "unexpected_body")


def test_empty_json_object_counts_as_an_absent_body(digits_server):
    assert digits_server.client.request("GET", "/gallery", content="{}\n").status_code == 200


@pytest.mark.parametrize(
    ("body", "key"),
    [
        ('{"text": "a", "text": "b"}', "text"),
        ('{"text": "a", "where": {"größe": {"$gt": 1}, "größe": {"$lt": 9}}}', "größe"),
    ],
)
def test_repeated_json_key_is_rejected(digits_server, body, key):
    response = digits_server.client.post("/similar", content=body)
    assert get_status_and_code(response) == (422, "bad_json")
    assert f"'{key}' twice" in response.json()["error"]["message"]
