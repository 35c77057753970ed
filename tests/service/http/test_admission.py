import socket
from contextlib import ExitStack

from PIL import Image

from tests.service.raw_http import (
    connect,
    get_status_and_code,
    read_response,
    start_admitted_upload,
)
from tests.service.serving import serve, wait_until
from tests.tiny import encode_image, make_random_png

IMAGE = make_random_png(0)


def test_overload_is_429_while_health_and_admitted_requests_are_served(limited_server):
    slow_image = encode_image(Image.new("RGB", (1000, 1000)), optimize=True)
    with ExitStack() as stack:
        uploads = [
            stack.enter_context(start_admitted_upload(limited_server, len(slow_image)))
            for _ in range(24)
        ]
        for connection in uploads:
            connection.sendall(slow_image)
        assert limited_server.client.get("/health").status_code == 200
        assert {read_response(connection)[0] for connection in uploads} == {200, 429}
    assert limited_server.client.get("/embed?text=a").status_code == 200


def test_stalled_uploads_do_not_count_as_requests(limited_server):
    with ExitStack() as stack:
        uploads = [
            stack.enter_context(start_admitted_upload(limited_server, len(IMAGE)))
            for _ in range(12)
        ]
        assert limited_server.client.post("/classify", content=IMAGE).status_code == 200
        for connection in uploads:
            connection.sendall(IMAGE)
            assert read_response(connection)[0] == 200


def test_bytes_in_flight_are_bounded_and_stalled_uploads_release_them(limited_server):
    def classify():
        return limited_server.client.post("/classify", content=IMAGE.ljust(10_000, b"\0"))

    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(start_admitted_upload(limited_server, 50_000)).sendall(
                bytes(49_000)
            )
        rejected = wait_until(lambda: (response := classify()).is_error and response)
        assert (get_status_and_code(rejected), rejected.headers["retry-after"]) == (
            (429, "overloaded"),
            "1",
        )
        assert limited_server.client.get("/model").status_code == 200
        wait_until(lambda: classify().status_code == 200)


def test_oversized_response_is_rejected_before_inference(digits_server):
    labels = [("labels", (None, f"{index} " + "x" * 1000)) for index in range(1024)]
    response = digits_server.client.post("/classify/batch", files=labels + [("file", IMAGE)] * 256)
    assert get_status_and_code(response) == (413, "reply_too_large")


def test_unread_responses_count_as_bytes_in_flight():
    labels = "&".join(f"labels={index}" for index in range(1000))
    body = b"--b\r\nContent-Disposition: form-data; name=file\r\n\r\n%s\r\n" % IMAGE * 100
    request = (
        (
            f"POST /classify/batch?{labels} HTTP/1.1\r\nHost: localhost\r\n"
            "Content-Type: multipart/form-data; boundary=b\r\n"
            f"Content-Length: {len(body) + 5}\r\n\r\n"
        ).encode()
        + body
        + b"--b--"
    )

    def peek_response_status():
        connection = open_connections.enter_context(connect(server))
        connection.sendall(request)
        return int(connection.recv(12, socket.MSG_PEEK)[9:])

    with serve(max_bytes_in_flight="160MB", max_body_bytes="1MB") as server:
        with ExitStack() as open_connections:
            statuses = [peek_response_status() for _ in range(22)]
            assert (statuses[0], statuses[-1]) == (200, 429)
        with ExitStack() as open_connections:
            wait_until(lambda: peek_response_status() == 200)
