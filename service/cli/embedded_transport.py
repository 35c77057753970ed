"""The client transport of a command that runs its own embedded server."""

import sys
import threading
from collections.abc import Mapping
from typing import Any

import urllib3

from clipserve.embedded import AccessMode, EmbeddedServer
from clipserve.transport import Transport
from service.cli.gallery_target import MAX_RETRIES, RESPONSE_TIMEOUT_SECONDS


class EmbeddedTransport(Transport):
    """Owns an embedded server. With `auto_restart`, a request first replaces a dead one."""

    def __init__(
        self, access_mode: AccessMode, settings: Mapping[str, Any], auto_restart: bool
    ) -> None:
        self._access_mode, self._settings = access_mode, settings
        self._auto_restart, self._restart_lock = auto_restart, threading.Lock()
        self._server = EmbeddedServer(access_mode, settings)
        super().__init__(self._server.url, self._server.key, RESPONSE_TIMEOUT_SECONDS, MAX_RETRIES)

    def send(self, *args: Any, **kwargs: Any) -> urllib3.BaseHTTPResponse:
        with self._restart_lock:
            if self._auto_restart and not self._server.is_running():
                print("clipserve: The embedded server died. Restarting it.", file=sys.stderr)
                self._server.stop()
                self._server = EmbeddedServer(self._access_mode, self._settings)
                self.set_endpoint(self._server.url, self._server.key)
        return super().send(*args, **kwargs)

    def close(self) -> None:
        super().close()
        self._server.stop()
