"""The routes behind `clipserve index`. Records name deleted files, so they need the write key."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import BaseModel

from model.errors import InputError
from model.images.preprocessing import Pixels
from model.utils.batches import batched
from service.errors import OptionError, describe_error
from service.gallery.domain.items import Item
from service.gallery.domain.sync_protocol import (
    FileChange,
    FilePaths,
    FilePathsRequest,
    ListRecordsRequest,
    Outcome,
    PruneFilesRequest,
    RootRequest,
    UpdateFilesRequest,
    UploadFilesRequest,
)
from service.gallery.stores.queries import files
from service.gallery.sync.changes import get_file_name
from service.gallery.sync.content import ContentReader, FileContent
from service.gallery.sync.writer import EmbeddedFile, RootWriter
from service.http.endpoint import RequestContext, Router
from service.http.schemas import Failure
from service.schemas.items import Deleted, can_read_root_field, require_write_key

DECODE_BATCH_SIZE = 16  # files that are decoded before any of them is embedded

router = Router(tags=["folders"])


class Rows(BaseModel):
    rows: list[list[Any]]


class Done(BaseModel):
    outcome: Outcome


class Outcomes(BaseModel):
    results: list[Done | Failure]


@router.endpoint(
    "POST", "/folders/list", body_type="json", response_model=Rows, operation_id="list_folders"
)
async def list_roots(context: RequestContext[RootRequest]) -> dict[str, Any]:
    """The id, machine and path of each root. What 0.1.0 indexed is in a root with no path."""
    gallery, root = context.state.gallery, _create_writer(context).root
    await gallery.call(files.reassign_moved_records, gallery.store, root)
    await gallery.call(files.create_legacy_records, gallery.store, root.collection)
    rows = await gallery.call(files.list_roots, gallery.store, root.collection)
    return {"rows": list(map(tuple, rows))}


@router.endpoint("POST", "/folders/records", body_type="json", response_model=Rows)
async def list_records(context: RequestContext[ListRecordsRequest]) -> dict[str, Any]:
    """A page of a root's files as they were when last indexed. The last page is empty.

    A row has the id, path, size, stamp, SHA-256 and mount point of a file; whether the complete
    file is stored; whether it lacks its `header`; the state of its item; the fields that it was
    given; and its pixel digest.
    """
    gallery, options = context.state.gallery, context.options
    rows = await gallery.call(files.list_records, gallery.store, options.folder_id, options.after)
    return {"rows": [row.to_wire() for row in rows]}


@router.endpoint("POST", "/folders/update", body_type="json", response_model=Outcomes)
async def update_files(context: RequestContext[UpdateFilesRequest]) -> dict[str, Any]:
    """Record new paths, stamps or fields of files whose content is unchanged."""
    writer = _create_writer(context, context.options.restore)
    outcomes = await context.state.gallery.call(writer.update_files, context.options.change)
    return _serialize_outcomes(outcomes)


@router.endpoint("POST", "/folders/send", body_type="images", response_model=Outcomes)
async def send_files(context: RequestContext[UploadFilesRequest]) -> dict[str, Any]:
    """Add new files, and replace the images of changed ones, in one commit."""
    changes = context.options.change
    if len(changes) != len(context.files):
        message = (
            f"The request has {len(context.files)} files and {len(changes)} values of `change`."
        )
        raise OptionError("bad_option", "change", f"{message} Send one for each file.")
    writer = _create_writer(context, context.options.restore)
    results: list[EmbeddedFile | InputError] = []
    for batch in batched(zip(changes, context.files, strict=True), DECODE_BATCH_SIZE):
        results += await _embed_files(context, writer, batch)
    embedded = [result for result in results if isinstance(result, EmbeddedFile)]
    outcomes = iter(await context.state.gallery.call(writer.store_files, embedded))
    return _serialize_outcomes(
        [next(outcomes) if isinstance(result, EmbeddedFile) else result for result in results]
    )


@router.endpoint("POST", "/folders/prune", body_type="json", response_model=Deleted)
async def prune_files(context: RequestContext[PruneFilesRequest]) -> dict[str, Any]:
    """Move the items of deleted or replaced files to the trash."""
    gallery, options, writer = context.state.gallery, context.options, _create_writer(context)
    return {"deleted": await gallery.call(writer.prune_files, options.change, options.reason)}


@router.endpoint(
    "POST", "/folders/paths", body_type="json", response_model=FilePaths, read_only=True
)
async def get_file_paths(context: RequestContext[FilePathsRequest]) -> dict[str, Any]:
    """The exact path of each indexed item's file, with % and non-UTF-8 bytes percent-encoded.

    The read key gets the path under the root, and cannot ask for trash entries.
    """
    gallery, options = context.state.gallery, context.options
    if options.entry:
        require_write_key(context)

    def join_paths(rows: list[Any]) -> dict[str, str]:
        return {
            str(key): f"{root.rstrip('/')}/{path}" if can_read_root_field(context) else path
            for key, root, path in rows
            if root
        }

    live, trashed = await gallery.call(
        files.read_file_paths, gallery.store, options.id, options.entry
    )
    return {"id": join_paths(live), "entry": join_paths(trashed)}


def _create_writer(context: RequestContext[Any], restore_deleted: bool = False) -> RootWriter:
    gallery, root = context.state.gallery, context.options.sync_root
    gallery.check_writable(Item("", None, root.collection))
    return RootWriter(gallery.store, root, restore_deleted)


async def _embed_files(
    context: RequestContext[UploadFilesRequest],
    writer: RootWriter,
    uploads: Sequence[tuple[FileChange, bytes]],
) -> list[EmbeddedFile | InputError]:
    gallery, embedder = context.state.gallery, context.state.embedder
    preprocessing, limits = embedder.model.config.preprocessing, context.state.settings.image_limits
    reader = ContentReader(preprocessing, limits, context.options.keep_originals)

    async def read_file(change: FileChange, data: bytes) -> tuple[FileContent, Pixels] | InputError:
        previous = None
        if change.file_id:
            previous = await gallery.call(writer.read_previous_version, change)
        try:
            read = partial(reader.read, data, get_file_name(change.path), previous)
            return await embedder.decode_pool.run(data, read)
        except InputError as error:
            return error.without_traceback()

    results = await asyncio.gather(*(read_file(change, data) for change, data in uploads))
    pixels = [result[1] for result in results if isinstance(result, tuple)]
    vectors = iter(await embedder.embed_pixels(pixels))
    return [
        EmbeddedFile(change, result[0], next(vectors)) if isinstance(result, tuple) else result
        for (change, _), result in zip(uploads, results, strict=True)
    ]


def _serialize_outcomes(outcomes: Sequence[Outcome | InputError]) -> dict[str, Any]:
    return {
        "results": [
            {"outcome": outcome} if isinstance(outcome, str) else describe_error(outcome)
            for outcome in outcomes
        ]
    }
