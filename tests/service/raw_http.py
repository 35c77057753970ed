"""Raw HTTP requests, for cases that an HTTP client will not send."""

import http.client
import json
import socket
from urllib.parse import urlsplit


def connect(server):
    address = urlsplit(server.url)
    return socket.create_connection((address.hostname, address.port), timeout=60)


def start_upload(server, length, path="/classify", headers=""):
    """Open a connection and send a POST's headers, but none of its body."""
    connection = connect(server)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{headers}\r\n"
    connection.sendall(head.encode())
    return connection


def start_admitted_upload(server, length):
    """Start an upload, and wait until the server asks for its body."""
    connection = start_upload(server, length, headers="Expect: 100-continue\r\n")
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    return connection


def read_response(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def get_status_and_code(response):
    """Return the status and error code of an httpx response, checking the error's schema."""
    (error,) = response.json().values()
    assert error.keys() == {"code", "message"}
    return response.status_code, error["code"]
