"""The size limits on a request."""

import pytest
from PIL import Image

from model.errors import InputError
from service.http.multipart import MultipartForm
from service.settings import Limits
from tests.service.raw_http import connect, get_status_and_code, read_response, start_upload
from tests.service.serving import serve
from tests.tiny import encode_image, make_random_png

IMAGE = make_random_png(0)
FORM = (
    b'--b\r\nContent-Disposition: form-data; name="labels"\r\n\r\n\xe4\xb8\x83\r\n'
    b'--b\r\ncontent-disposition: form-data; filename="x"; name=file\r\nContent-Type: a/b\r\n\r\n'
    b"one\r\n--c\r\n--b--\r\n"
)


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"content": bytes(50_001)}, (413, "too_large")),
        ({"content": iter([bytes(10_000)] * 6)}, (413, "too_large")),
        ({"files": {"file": bytes(50_001)}}, (413, "too_large")),
        ({"files": [("file", bytes(40_000))] * 3}, (413, "too_large")),
        ({"files": [("file", IMAGE)] * 4}, (413, "too_many_files")),
        ({"content": encode_image(Image.new("1", (1001, 1000)))[:100]}, (413, "too_many_pixels")),
        ({"content": encode_image(Image.new("1", (101, 1)))}, (422, "bad_aspect_ratio")),
        ({"json": {"text": list("abcde")}}, (422, "too_many_texts")),
        ({"params": {"text": ["a"] * 100}}, (422, "too_many_texts")),
        ({"files": [("text", (None, "a"))] * 100}, (422, "too_many_texts")),
        ({"json": {"text": ["a" * 21]}}, (422, "text_too_long")),
        ({"files": {"text": (None, "a" * 1000)}}, (422, "text_too_long")),
    ],
)
def test_input_over_a_limit_is_rejected(limited_server, request_, expected):
    assert get_status_and_code(limited_server.client.post("/embed", **request_)) == expected


@pytest.mark.parametrize(
    "request_",
    [
        {"content": IMAGE.ljust(50_000, b"\0")},
        {"files": [("file", IMAGE.ljust(50_000, b"\0")), ("file", IMAGE), ("file", IMAGE)]},
        {"content": encode_image(Image.new("1", (1000, 1000)))},
        {"files": [("text", (None, "😀" * 20))] * 4},
    ],
)
def test_input_at_a_limit_is_served(limited_server, request_):
    assert limited_server.client.post("/embed", **request_).status_code == 200


def test_content_length_is_checked_before_the_body_is_sent(limited_server):
    with start_upload(limited_server, 10**12) as connection:
        assert read_response(connection)[0] == 413


def test_stalled_request_times_out():
    with serve(max_upload_seconds=0.05) as server:
        stalled = [connect(server), connect(server), start_upload(server, 100)]
        stalled[1].sendall(b"GET /health HTT")
        for connection in stalled:
            with connection:
                status, response = read_response(connection)
            assert (status, response["error"]["code"]) == (408, "upload_too_slow")


def test_upgrade_header_does_not_lose_the_body(digits_server):
    """Java's HttpClient and `curl --http2` send this header by default."""
    upgrade_headers = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "",
    }
    plain = digits_server.client.post("/embed", content=IMAGE).json()
    assert (
        digits_server.client.post("/embed", content=IMAGE, headers=upgrade_headers).json() == plain
    )


def test_json_with_too_many_values_is_rejected_before_parsing(digits_server):
    response = digits_server.client.post("/embed", content=b'{"text": [' + b"0," * 2_000_000)
    assert get_status_and_code(response) == (413, "too_large")


def test_unbounded_headers_close_the_connection(digits_server):
    with connect(digits_server) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /health HTTP/1.1\r\nX-Long: ")
        for _ in range(1000):
            connection.sendall(b"a" * 65536)


def test_malformed_http_gets_a_json_error(digits_server):
    with connect(digits_server) as connection:
        connection.sendall(b"hello there\r\n\r\n")
        status, response = read_response(connection)
    assert (status, response["error"]["code"]) == (400, "bad_request")


def read_form(*chunks):
    form = MultipartForm(Limits(), check_name=lambda name: None)
    write = form.create_writer(b"b")
    for chunk in chunks:
        write(chunk)
    form.finish()
    return form.files, form.fields


def test_form_parses_identically_at_every_chunk_boundary():
    for offset in range(len(FORM)):
        assert read_form(FORM[:offset], FORM[offset:]) == ([b"one\r\n--c"], [("labels", "七")])


def test_truncated_form_is_rejected():
    for offset in range(len(FORM) - 2):
        with pytest.raises(InputError, match="multipart"):
            read_form(FORM[:offset])
