import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from clipserve import Client, UnreachableError, connections

LARGE_BODY = bytes(32 << 20)  # exceeds the socket buffers


class SlowReader(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        time.sleep(1)
        size = len(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200 if size > len(LARGE_BODY) else 400)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


def test_sending_may_take_longer_than_connecting(monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_TIMEOUT_SECONDS", 0.5)
    with HTTPServer(("127.0.0.1", 0), SlowReader) as server:
        threading.Thread(target=server.handle_request).start()
        with Client(f"127.0.0.1:{server.server_port}") as client:
            assert [client.preview(LARGE_BODY) for _ in ("new", "reused")] == [b"ok", b"ok"]


@pytest.mark.parametrize("image", [b"small", LARGE_BODY], ids=["waiting", "sending"])
def test_a_request_that_times_out_is_not_sent_again(image):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = Client(f"127.0.0.1:{listener.getsockname()[1]}", timeout=0.2)
        with client, pytest.raises(UnreachableError, match=r"within 0\.2 s"):
            client.classify(image)
        listener.setblocking(False)
        listener.accept()[0].close()
        with pytest.raises(BlockingIOError):
            listener.accept()
