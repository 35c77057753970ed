"""Resolves flags and variables to a gallery, in the same way for every command."""

import argparse
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from model.errors import ClipserveError
from model.utils.printable import to_printable

if TYPE_CHECKING:
    from clipserve import Client, ClientError, StoreInfo
    from service.settings import Settings

MAX_RETRIES = 120  # a long job must survive overload or a database restart
RESPONSE_TIMEOUT_SECONDS = 1800
PROBE_TIMEOUT_SECONDS = 10

StoreFlags = dict[str, str | None]  # `state_dir` or `database_url`, for `read_settings`


@dataclass(frozen=True)
class RunningService:
    url: str
    store: "StoreInfo"

    def announce_change(self) -> None:
        if not self.store.machine:  # the read key, whose change the service will reject
            return
        location = self.store.state_dir or f"PostgreSQL ({self.store.database})"
        message = f"Changing the gallery in {location}, which {self.url} serves."
        print(to_printable(message), file=sys.stderr)

    def find_store_flags(self) -> StoreFlags | None:
        """Return the flags that open this service's store from this machine, if there are any."""
        from service.settings import read_settings

        if self.store.machine != socket.gethostname():
            return None
        flags: StoreFlags = {"state_dir": self.store.state_dir, "database_url": ""}
        if self.store.database:
            flags = {}  # only CLIPSERVE_DATABASE_URL can supply the password
        elif not os.access(self.store.state_dir or "", os.R_OK):  # another user's service
            return None
        return flags if self.uses_store(read_settings(**flags)) else None

    def uses_store(self, settings: "Settings") -> bool:
        from service.store_location import locate_store

        location = locate_store(settings)
        return location == tuple(getattr(self.store, field) for field in location._fields)


@dataclass(frozen=True)
class GalleryTarget:
    """A gallery, identified by its store, by a service that serves it, or by both."""

    store_flags: StoreFlags | None  # None if only `service` identifies the gallery
    service: RunningService | None

    def find_store_flags(self) -> StoreFlags | None:
        if self.service and self.store_flags is None:
            return self.service.find_store_flags()
        return self.store_flags

    def read_store_settings(self) -> "Settings | None":
        """Return the settings that open the store directly, or None if only `service` can."""
        from service.settings import read_settings

        flags = self.find_store_flags()
        return None if flags is None else read_settings(**flags)

    @contextmanager
    def connect_to_service(self) -> Iterator["Client"]:
        assert self.service
        with translate_client_errors(), create_client(self.service.url) as client:
            yield client


def add_gallery_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "gallery",
        "The default is the gallery in CLIPSERVE_DATABASE_URL or CLIPSERVE_STATE_DIR, else that of "
        "the service at 127.0.0.1:$CLIPSERVE_PORT, else the one in your user data directory.",
    ).add_mutually_exclusive_group()
    group.add_argument("--url", help="use the gallery of the service at this address")
    group.add_argument("--state-dir", help="use the gallery in this directory")


def resolve_gallery(arguments: argparse.Namespace) -> GalleryTarget:
    """Return the gallery that the first of these names.

    1. `--url`.
    2. `--state-dir`, CLIPSERVE_DATABASE_URL or CLIPSERVE_STATE_DIR. The service at the default
       address is part of the result only if it serves that store.
    3. The service at the default address.
    4. The default state directory.
    """
    from clipserve import ClientError

    store_flags: StoreFlags = {"state_dir": arguments.state_dir}
    variables = ("CLIPSERVE_STATE_DIR", "CLIPSERVE_DATABASE_URL")
    try:
        if arguments.url is not None:
            return GalleryTarget(None, _query_service(arguments.url))
        if arguments.state_dir is not None or any(map(os.environ.get, variables)):
            return GalleryTarget(store_flags, _find_service_of_store(store_flags))
        if service := _find_default_service():
            return GalleryTarget(None, service)
    except ClientError as error:
        advice = " To use no running service, give --state-dir."
        raise ClipserveError(describe_client_error(error) + advice) from None
    return GalleryTarget(store_flags, None)


def create_client(
    url: str, timeout: float = RESPONSE_TIMEOUT_SECONDS, retries: int = MAX_RETRIES
) -> "Client":
    from clipserve import Client

    return Client(url, os.environ.get("CLIPSERVE_API_KEY"), timeout=timeout, retries=retries)


def describe_client_error(error: "ClientError") -> str:
    messages = {
        "unreachable": f"{error} Start it with `clipserve serve`, or give its --url.",
        "unauthorized": "The service needs its key. Set CLIPSERVE_API_KEY to it.",
        "bad_key": "CLIPSERVE_API_KEY contains a control character. Set it again.",
    }
    return messages.get(error.code, str(error))


@contextmanager
def translate_client_errors() -> Iterator[None]:
    from clipserve import ClientError

    try:
        yield
    except ClientError as error:
        raise ClipserveError(describe_client_error(error)) from None


def _query_service(url: str) -> RunningService:
    with create_client(url) as client:
        return RunningService(client.http.url, client.store())


def _find_default_service() -> RunningService | None:
    from clipserve import ApiError

    try:
        return _query_service(url) if (url := _find_default_url()) else None
    except ApiError as error:
        if error.code == "bad_reply" and error.status in (200, 404):  # another program's port
            return None
        raise


def _find_service_of_store(store_flags: StoreFlags) -> RunningService | None:
    """Return the service at the default address if it confirms that it serves this store."""
    from clipserve import ClientError

    if not (url := _find_default_url()):
        return None
    from service.settings import read_settings  # slow to import

    try:
        with create_client(url, PROBE_TIMEOUT_SECONDS, retries=0) as client:
            service = RunningService(url, client.store())
    except ClientError:  # another program, another key or a database outage
        return None
    return service if service.uses_store(read_settings(**store_flags)) else None


def _find_default_url() -> str | None:
    """Return the default service address if anything listens there."""
    port = _get_default_port()
    try:
        socket.create_connection(("127.0.0.1", port), PROBE_TIMEOUT_SECONDS).close()
    except ConnectionRefusedError:
        return None
    return f"http://127.0.0.1:{port}"


def _get_default_port() -> int:
    value = os.environ.get("CLIPSERVE_PORT") or "8000"
    if value.isdecimal() and int(value) < 2**16:
        return int(value)
    from service.settings import read_settings  # importing it would add 10% to every search

    return read_settings().port
