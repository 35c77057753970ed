"""Connects a command to its gallery, through a running service or an embedded server."""

import argparse
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from model.data.photo_probe import PHOTO_MODEL, is_photo_dataset
from model.errors import ClipserveError
from service.cli.gallery_target import (
    GalleryTarget,
    add_gallery_arguments,
    create_client,
    resolve_gallery,
    translate_client_errors,
)
from service.cli.model_options import add_model_arguments, get_model_flags

if TYPE_CHECKING:
    from clipserve import Client


def add_service_arguments(parser: argparse.ArgumentParser) -> None:
    add_gallery_arguments(parser)
    add_model_arguments(parser, default="the gallery's model, or else digits")


@contextmanager
def connect_to_gallery(
    arguments: argparse.Namespace,
    *,
    indexing: bool = False,
    modifies: bool = False,
    uses_model: bool = True,
    auto_restart: bool = False,
) -> Iterator["Client"]:
    """Yield a client of the resolved gallery, and convert its errors to `ClipserveError`.

    `indexing` may create and migrate the gallery. It and `modifies` print which gallery changes.
    `uses_model=False` accepts a service whose model is not the gallery's. `auto_restart` replaces
    an embedded server that dies.
    """
    target = resolve_gallery(arguments)
    with translate_client_errors():
        if (store_flags := _select_embedded_store(target, arguments, uses_model)) is not None:
            settings = get_model_flags(arguments) | store_flags
            connection = _connect_embedded(settings, indexing, auto_restart)
        else:
            connection = target.connect_to_service()
            if target.service and (indexing or modifies):
                target.service.announce_change()
        with connection as client:
            yield client


def warn_if_photos_unsupported(client: "Client", files: Sequence[Path]) -> None:
    """Warn if `files` look like photos and the model supports only handwriting."""
    from clipserve import Prediction

    def get_confident_flags(sample: Sequence[Path]) -> list[bool]:
        results = client.classify_many(sample)
        return [result.confident for result in results if isinstance(result, Prediction)]

    model = client.model()
    if not model.supports_photos and model.labels and is_photo_dataset(files, get_confident_flags):
        print(
            f"The model {model.name} does not support photos. To search them by content, "
            f"use --model {PHOTO_MODEL}.",
            file=sys.stderr,
        )


def _select_embedded_store(
    target: GalleryTarget, arguments: argparse.Namespace, uses_model: bool
) -> dict[str, str | None] | None:
    """Return the store flags for an embedded server, or None if `target.service` will do."""
    if not (service := target.service):
        return target.store_flags
    requested = arguments.model or os.environ.get("CLIPSERVE_MODEL")
    required = service.store.required_model
    if _is_model_served(requested, service.url) if requested else not (required and uses_model):
        return None
    # A service that was started with the gallery's model is not bypassed unless asked for.
    may_bypass = required or target.store_flags is not None
    if may_bypass and (store_flags := target.find_store_flags()) is not None:
        return store_flags
    expected = requested or f"the gallery's model {required}"
    raise ClipserveError(
        f"The service at {service.url} has the model {Path(service.store.model).name}, "
        f"not {expected}. Restart it with that --model, or name the store with --state-dir or "
        "CLIPSERVE_DATABASE_URL."
    )


def _is_model_served(model_source: str, url: str) -> bool:
    with create_client(url) as client:
        served = client.model()
    if not Path(model_source).expanduser().is_dir():
        return model_source == served.name  # computing the fingerprint might need a download
    from model.runtime import find_model

    return find_model(model_source).fingerprint == served.fingerprint


@contextmanager
def _connect_embedded(
    settings: dict[str, Any], indexing: bool, auto_restart: bool
) -> Iterator["Client"]:
    from clipserve import Client, UnreachableError
    from service.cli.embedded_transport import EmbeddedTransport

    try:
        with Client() as client:
            client.http = EmbeddedTransport(
                "index" if indexing else "query", settings, auto_restart
            )
            yield client
            if indexing:
                _wait_for_backfill(client)
    except UnreachableError:
        raise ClipserveError(
            "The embedded server died, possibly from lack of memory. Run the command again."
        ) from None


def _wait_for_backfill(client: "Client") -> None:
    """Wait until the embedded server has embedded the items that another model indexed."""
    if client.ready():
        return
    from model.utils.progress import Progress

    any_embedding = [1.0] * client.model().dim  # a text query would load the text tower

    def count_pending() -> int:
        return client.similar(embedding=any_embedding, k=1).pending

    pending_count = count_pending()
    with Progress("Embedding the gallery's other items", pending_count) as progress:
        while not client.ready():
            time.sleep(0.5)
            previous_count, pending_count = pending_count, count_pending()
            progress.advance(previous_count - pending_count)
