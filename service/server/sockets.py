"""The workers' listening sockets."""

import socket
import sys

from model.errors import ClipserveError

BACKLOG = 4096


def create_listeners(host: str, port: int, worker_count: int) -> list[socket.socket]:
    """Return a socket per worker, with SO_REUSEPORT, since a shared one balances load poorly."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        # Bind without SO_REUSEPORT first, or a port that another clipserve holds would be shared.
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
        if worker_count == 1 or sys.platform != "linux":
            return [listener] * worker_count
        address = listener.getsockname()
        listener.close()
        return [
            socket.create_server(address, family=family, backlog=BACKLOG, reuse_port=True)
            for _ in range(worker_count)
        ]
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ClipserveError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another --port or --host."
        ) from None


def stop_listening(listener: socket.socket) -> socket.socket:
    """Replace a dead worker's `listener` with a socket that is bound but not listening.

    Otherwise Linux would keep routing a fraction of the new connections to it.
    """
    if sys.platform != "linux" or not listener.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT):
        return listener
    bound = socket.socket(listener.family)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    if listener.family == socket.AF_INET6:
        bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)  # as create_server does
    bound.bind(listener.getsockname())
    listener.close()
    return bound


def get_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
