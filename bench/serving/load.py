"""Raw HTTP requests, and a load generator that sends them with wrk."""

import http.client
import json
import socket
import statistics
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode

BOUNDARY = "------------------------d74496d66958873e"


def make_raw_request(path, body, content_type="application/octet-stream"):
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: {content_type}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def make_multipart_request(path, *files):
    head = (
        f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="image"\r\n'
        "Content-Type: application/octet-stream\r\n\r\n"
    )
    body = b"".join(head.encode() + file + b"\r\n" for file in files)
    content_type = f"multipart/form-data; boundary={BOUNDARY}"
    return make_raw_request(path, body + f"--{BOUNDARY}--\r\n".encode(), content_type)


def make_json_request(path, **fields):
    return make_raw_request(path, json.dumps(fields).encode(), "application/json")


def add_labels(path, labels):
    return f"{path}?{urlencode({'labels': labels}, doseq=True)}"


def send_request(port, request):
    with socket.create_connection(("127.0.0.1", port), timeout=300) as connection:
        connection.sendall(request)
        with http.client.HTTPResponse(connection) as response:
            response.begin()
            body = response.read()
    if response.status != 200:
        raise ConnectionError(f"{response.status}: {body[:200]}")
    return json.loads(body)


class LoadGenerator:
    """Runs wrk against one server. Each run continues in `requests` where the last one stopped."""

    def __init__(self, server, requests, connections, slow=False, threads=1):
        self._server, self._connections, self._slow = server, connections, slow
        self._threads = threads
        self._file = server.directory / "requests"
        with self._file.open("wb") as file:
            file.writelines(b"%d\n%s" % (len(request), request) for request in requests)
        self._runs, self._peak, self._sent = [], 0, 0

    def warm_up(self, seconds):
        self._run_wrk(seconds, watch_memory=True)  # which would slow a timed run

    def run(self, seconds):
        self._runs.append(self._run_wrk(seconds))

    def get_metrics(self):
        """Return the runs' median rate and latencies, their error count and the peak memory."""
        return {
            "rate": statistics.median(run["count"] / run["seconds"] for run in self._runs),
            "runs": [(run["count"] / run["seconds"], run["p50"]) for run in self._runs],
            "p50": statistics.median(run["p50"] for run in self._runs),
            "p99": statistics.median(run["p99"] for run in self._runs),
            "errors": sum(run["errors"] for run in self._runs),
            "megabytes": self._peak / 1e6,
        }

    def _run_wrk(self, seconds, watch_memory=False):
        server = self._server
        command = f"wrk -t{self._threads} -c{self._connections} -d{seconds}s".split()
        command += ["--timeout", "120s", "-s"]
        command += [Path(__file__).with_name("rotate.lua"), f"http://127.0.0.1:{server.port}"]
        command += ["--", self._file, str(self._sent), "slow" if self._slow else "fast"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as wrk:
            while watch_memory and wrk.poll() is None:
                self._peak = max(self._peak, server.measure_memory())
                time.sleep(0.2)
            run = json.loads(wrk.stdout.readlines()[-1])
        self._sent += run["count"] + self._connections + 1
        self._peak = max(self._peak, server.measure_memory())
        server.wait_until_idle()
        return run
