"""Customizes urllib3 with a short connect timeout and no retry after a timeout."""

from typing import Any, Self

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

MAX_CONNECTIONS = 16
CONNECT_TIMEOUT_SECONDS = 10


class HttpConnection(HTTPConnection):
    """Limits only `connect`. urllib3's connect timeout also covers a possibly long upload."""

    def connect(self) -> None:
        timeout: Any = self.timeout
        self.timeout = min(CONNECT_TIMEOUT_SECONDS, timeout)
        super().connect()
        self.timeout = timeout
        self.sock.settimeout(timeout)


class HttpsConnection(HttpConnection, HTTPSConnection):
    pass


class HttpPool(urllib3.HTTPConnectionPool):
    ConnectionCls = HttpConnection


class HttpsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = HttpsConnection


class RetryUnlessTimedOut(urllib3.Retry):
    def increment(self, *args: Any, **kwargs: Any) -> Self:
        if (error := kwargs.get("error")) and is_timeout(error):
            raise error
        return super().increment(*args, **kwargs)


def create_pool_manager(timeout: float) -> urllib3.PoolManager:
    manager = urllib3.PoolManager(maxsize=MAX_CONNECTIONS, block=True, timeout=timeout)
    manager.pool_classes_by_scheme = {"http": HttpPool, "https": HttpsPool}
    return manager


def is_timeout(error: BaseException) -> bool:
    """urllib3 stores the socket error in `__cause__`, or in `args` if it was sending."""
    return any(isinstance(part, TimeoutError) for part in (error.__cause__, *error.args))
