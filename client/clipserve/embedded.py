"""Starts and stops an embedded server: a child process that serves only its parent."""

import json
import os
import subprocess
import sys
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from clipserve.errors import ClientError

AccessMode = Literal["index", "query", "library"]


class EmbeddedServer:
    """A server process that requires `key`, and exits when this process does, even on SIGKILL."""

    def __init__(self, access_mode: AccessMode, settings: Mapping[str, Any]) -> None:
        """`settings` are those of docs/configuration.md, in lower case."""
        request = json.dumps({"access_mode": access_mode, "settings": settings}, default=os.fspath)
        self._process = subprocess.Popen(
            # -P omits the working directory, where a user's `model` could shadow the server's.
            [sys.executable, "-P", "-m", "service.server.embedded"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_build_environment(access_mode),
            start_new_session=True,  # Ctrl-C in a notebook stops a cell, and not the server
        )
        self.stop = weakref.finalize(self, _stop_process, self._process, os.getpid())
        try:
            response = _send_start_request(self._process, request)
        except BaseException:
            self.stop()
            raise
        self.url: str = response["url"]
        self.key: str = response["key"]

    def is_running(self) -> bool:
        return self._process.poll() is None


def _build_environment(access_mode: AccessMode) -> dict[str, str]:
    environment = dict(os.environ)
    if access_mode == "library":  # a program's temporary gallery must never be the production one
        environment.pop("CLIPSERVE_DATABASE_URL", None)
    _, site_packages, checkout, *_ = Path(__file__).resolve().parents
    if (checkout / "service/server/supervisor.py").exists():
        paths = [str(checkout), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    elif not (site_packages / "service/server/supervisor.py").exists():
        raise ClientError(
            "Only the client is installed. Install the clipserve package to run a server "
            "locally, or give Client the URL of one.",
            "no_server",
        )
    return environment


def _send_start_request(process: subprocess.Popen[bytes], request: str) -> Any:
    assert process.stdin and process.stdout
    process.stdin.write(f"{request}\n".encode())
    process.stdin.flush()
    line = process.stdout.readline()
    if not line:
        message = f"The embedded server exited during startup (exit code {process.wait()})."
        raise ClientError(message, "start_failed")
    response = json.loads(line)
    if "error" in response:
        raise ClientError(response["error"], "start_failed")
    return response


def _stop_process(process: subprocess.Popen[bytes], parent_pid: int) -> None:
    if os.getpid() == parent_pid:  # a fork of the parent must not stop the server
        # Closing stdin is not enough: a fork, such as a DataLoader worker, also holds it open.
        with suppress(OSError):
            process.communicate(b"\n")
