"""Export and import as ZIP files, for a command that cannot open the service's store."""

import asyncio
import errno
import json
import os
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, TypeVar

from pydantic import BaseModel, Field
from starlette.responses import Response, StreamingResponse

from model.errors import ClipserveError, InputError, TooLargeError
from service.errors import ApiError, make_too_large_error
from service.gallery.transfer import layout
from service.http.endpoint import RequestContext, Router
from service.schemas.items import MAX_NAMES, NameOption, require_write_key
from service.settings import Settings
from service.transfer import export_directory, import_directory

CHUNK_BYTES = 1 << 20
MAX_ARCHIVE_ENTRIES = 100_000  # files and directories, which use inodes even when empty
MAX_SKIPPED_MESSAGES = 1000
# What zipfile raises for a corrupt or encrypted archive, or for members with conflicting paths.
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
    OSError,
)

Result = TypeVar("Result")

router = Router(tags=["gallery"])


class ImportOptions(BaseModel):
    directory: str | None = Field(
        None,
        max_length=4096,
        pattern=r"^/[^\x00]*$",
        description="The export's absolute path on the client, to which a model path is relative.",
    )


class ExportOptions(BaseModel):
    collection: list[NameOption] = Field(
        default_factory=list,
        max_length=MAX_NAMES,
        description="Only their live items. Default: a complete backup.",
    )
    full: bool = Field(False, description="With `collection`: also its trash and file records.")


class ImportSummary(BaseModel):
    added: int
    present: int = Field(description="Items that the gallery already had.")
    trashed: int = Field(description="Items added to the trash.")
    differ: int = Field(description="Items skipped because a different item has their id.")
    unreadable: int = Field(description="Items skipped because their line or files are invalid.")
    missing: int = Field(description="Items that export.json counts but the tables lack.")
    other_model: str | None = Field(description="The export's model, if it is not the gallery's.")
    missing_model: str | None = Field(
        description="The path of the model that the gallery took from the export, if it is absent."
    )
    skipped: list[str] = Field(
        description=f"A message for each of the first {MAX_SKIPPED_MESSAGES:,} skipped items."
    )


@router.endpoint("GET", "/export", response_model="application/zip")
async def export_archive(context: RequestContext[ExportOptions]) -> Response:
    """Download what `clipserve export` writes. The archive's comment has the counts as JSON."""
    require_write_key(context)
    file = await _run_transfer(lambda: _write_archive(context.state.settings, context.options))

    def read_chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    headers = {"Content-Length": str(file.tell())}
    return StreamingResponse(read_chunks(), headers=headers, media_type="application/zip")


@router.endpoint("POST", "/import", body_type="zip", response_model=ImportSummary)
async def import_archive(context: RequestContext[ImportOptions]) -> dict[str, Any]:
    """Add the items of a zipped export. No existing item is overwritten."""
    settings, (data,) = context.state.settings, context.files
    return await _run_transfer(lambda: _read_archive(settings, data, context.options))


async def _run_transfer(transfer: Callable[[], Result]) -> Result:
    """Run `transfer` in a thread, and convert its expected errors to responses."""
    try:
        return await asyncio.to_thread(transfer)
    except (ApiError, InputError):
        raise
    except ClipserveError as error:
        raise InputError("bad_transfer", str(error)) from None
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        message = "The service's temporary directory is full. Free space there, or set TMPDIR."
        raise ApiError(507, "disk_full", message) from None


def _write_archive(settings: Settings, options: ExportOptions) -> IO[bytes]:
    """Return an anonymous temporary file, positioned at its end."""
    with TemporaryDirectory(prefix="clipserve-export-") as name:
        directory = Path(name)
        counts = export_directory(settings, directory, options.collection, options.full)
        paths = [path for path in directory.rglob("*") if path.is_file()]
        file = TemporaryFile()  # noqa: SIM115  (the response closes it)
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = json.dumps(counts).encode()
            # items.jsonl is written last, since it marks an extracted export as complete.
            for path in sorted(paths, key=lambda path: path.name == layout.ITEMS):
                archive.write(path, path.relative_to(directory))
                path.unlink()  # halves the peak disk usage
    return file


def _read_archive(settings: Settings, data: bytes, options: ImportOptions) -> dict[str, Any]:
    with TemporaryDirectory(prefix="clipserve-import-") as name:
        directory = Path(name)
        try:
            with zipfile.ZipFile(BytesIO(data)) as archive:
                _check_members(archive.infolist(), settings.max_body_bytes)
                archive.extractall(directory)  # zipfile keeps every path inside `directory`
        except ARCHIVE_ERRORS as error:
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise
            raise ClipserveError(f"The body is not a valid ZIP file: {error}.") from None
        _rebase_model_path(directory, Path(options.directory or directory), directory.resolve())
        skipped: list[str] = []

        def report_skipped(message: str) -> None:
            if len(skipped) < MAX_SKIPPED_MESSAGES:
                skipped.append(message)

        summary = import_directory(settings, directory, report_skipped, settings.max_body_bytes)
        return summary | {"skipped": skipped}


def _check_members(members: list[zipfile.ZipInfo], max_bytes: int) -> None:
    """Reject an archive whose extraction would use unbounded memory, disk space or inodes."""
    for member in members:
        # zipfile decompresses bzip2 and LZMA with no output limit, whatever `file_size` says.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ClipserveError(
                f"The ZIP member {member.filename!r} has compression method "
                f"{member.compress_type}. Use deflate or no compression."
            )
    if sum(member.file_size for member in members) > max_bytes:
        raise make_too_large_error("extracted archive", max_bytes)
    # An upper bound, since each component of a member's path may create a directory.
    parents = {posixpath.dirname(member.filename) for member in members} - {""}
    if len(members) + sum(parent.count("/") + 1 for parent in parents) > MAX_ARCHIVE_ENTRIES:
        raise TooLargeError(
            "too_many_files",
            f"The archive has more than {MAX_ARCHIVE_ENTRIES:,} files and directories. Import it "
            "with `clipserve import` and --state-dir or CLIPSERVE_DATABASE_URL.",
        )


def _rebase_model_path(directory: Path, old_base: Path, new_base: Path) -> None:
    """Keep a relative model path in the manifest valid when the export moves to `new_base`."""
    file = directory / layout.MANIFEST
    with suppress(OSError, ValueError):  # the importer reports a malformed manifest
        manifest = layout.Manifest.model_validate_json(file.read_bytes())
        if manifest.model and manifest.model.startswith("./"):
            manifest.model = f"./{os.path.relpath(old_base / manifest.model, new_base)}"
            file.write_text(manifest.model_dump_json() + "\n", "utf-8")
