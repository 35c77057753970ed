"""The images of an embedding job, each identified by its absolute path."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from model.data.listing import list_images
from model.data.reference import ImageReference
from model.errors import ClipserveError


class InputImage(NamedTuple):
    source: str  # the directory, table, shard or file that listed the image
    reference: ImageReference


class JobInputs(NamedTuple):
    images: dict[str, InputImage]  # by the value of the `path` column
    sources: set[str]
    has_captions: bool
    unreadable_paths: set[str]  # directories and links, whose images could not be listed


def list_inputs(paths: Iterable[Path]) -> JobInputs:
    """List the images of all `paths`. An image that is listed twice has all its captions."""
    images, sources, unreadable_paths = dict[str, InputImage](), set[str](), set[str]()
    for path in paths:
        absolute_path = os.path.abspath(path.expanduser())  # noqa: PTH100 (keeps symlinks)
        listing = list_images(Path(absolute_path))
        if not listing.references:
            raise ClipserveError(f"{path} contains no images.")
        sources.add(source := escape_path(absolute_path))
        unreadable_paths.update(map(escape_path, listing.unreadable_paths))
        for reference in listing.references:
            if listing.has_classes:
                reference = reference._replace(texts=())
            key = escape_path(reference.path)
            # If a shard repeats a member's name, the last one replaces the others, as in tar.
            if (duplicate := images.get(key)) and duplicate.reference.member == reference.member:
                texts = dict.fromkeys(duplicate.reference.texts + reference.texts)
                reference = reference._replace(texts=tuple(texts))
            images[key] = InputImage(source, reference)
    has_captions = any(image.reference.texts for image in images.values())
    return JobInputs(images, sources, has_captions, unreadable_paths)


def escape_path(path: str) -> str:
    """Escape each byte that is not UTF-8, which Parquet cannot store, in the form \\xe9."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def read_stat_signature(reference: ImageReference) -> str:
    """Return a string that changes whenever the image's file does. It is empty for no file."""
    try:
        stat = os.stat(reference.file)  # noqa: PTH116 (Path() costs more than the call)
    except (OSError, ValueError):  # a path with a NUL is a ValueError
        return ""
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
