"""A proxy under a sub-path that injects faults before or after the service handles a request."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

PREFIX = "/clip"


@contextmanager
def start_faulty_proxy(upstream, faults):
    """Yield the proxy's URL. Each non-GET request pops the next of `faults`.

    429 and 503 reject the request. 502 and "drop" forward it and discard the response.
    """

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = faults.pop(0) if faults and self.command != "GET" else None
            if fault in (429, 503):
                return self.send_error(fault)
            url = upstream + self.path.removeprefix(PREFIX)
            headers = dict(self.headers) | {"X-Forwarded-Prefix": PREFIX}
            response = pool.request(self.command, url, body=body, headers=headers)
            if fault == 502:
                self.send_error(fault)
            elif fault != "drop":
                self.send_response(response.status)
                self.end_headers()
                self.wfile.write(response.data)
            return None

        do_GET = do_POST = do_PATCH = do_DELETE = forward

        def log_message(self, *_):
            pass

    with (
        urllib3.PoolManager(retries=False) as pool,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{PREFIX}"
        finally:
            proxy.shutdown()
