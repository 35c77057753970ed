"""WebDataset tar shards, indexed once so that each image can be read by its offset."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from model.data.captions import parse_captions
from model.data.files import IMAGE_SUFFIXES, is_ignored_name, report_skipped
from model.data.reference import ImageReference, TarMember
from model.errors import ClipserveError

ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz")
BLOCK_SIZE = 512
MAX_TEXT_BYTES = 1 << 20  # of a caption or an extended header
_END_BLOCK = bytes(BLOCK_SIZE)
_REGULAR_FILE, _HARD_LINK, _PAX_HEADER, _GNU_LONG_NAME = (b"0", b"\0"), b"1", b"x", b"L"
_PAX_PATH = re.compile(rb"^\d+ path=(.*)$", re.MULTILINE)
_BRACE_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")


def expand_shard_pattern(path: Path) -> Iterator[Path]:
    """Expand WebDataset's range notation, as in `shards/{00000..00009}.tar`."""
    pattern = str(path)
    if path.exists() or not (match := _BRACE_RANGE.search(pattern)):
        yield path
        return
    for index in range(int(match[1]), int(match[2]) + 1):
        digits = str(index).zfill(len(match[1]))
        yield from expand_shard_pattern(Path(pattern.replace(match[0], digits, 1)))


def index_shards(shard_paths: Iterable[Path]) -> list[ImageReference]:
    """Return the images of each shard in order, each with the captions of its `.txt` member."""
    references, failures = [], list[str]()
    for shard_path in shard_paths:
        try:
            with shard_path.open("rb") as stream:
                references += _index_shard(stream, str(shard_path), failures)
        except OSError as error:
            raise ClipserveError(f"Cannot read the shard {shard_path}: {error.strerror}.") from None
    report_skipped("unreadable parts of shards", failures)
    return references


def _index_shard(stream: BinaryIO, file: str, failures: list[str]) -> list[ImageReference]:
    images, captions_by_key = [], {}
    try:
        for member in _read_members(stream):
            directory, _, name = member.name.rpartition("/")
            stem, _, extension = name.rpartition(".")
            suffix, key = f".{extension.lower()}", (directory, stem)
            if suffix in IMAGE_SUFFIXES and not is_ignored_name(name):
                images.append((key, member))
            elif suffix == ".txt":
                try:
                    captions_by_key[key] = parse_captions(_read_text(stream, member))
                except ValueError:
                    failures.append(f"{file}/{member.name}: not UTF-8 text of at most 1 MiB")
    except ValueError as error:
        if not images and stream.tell() <= BLOCK_SIZE and os.fstat(stream.fileno()).st_size:
            raise ClipserveError(
                f"{file} is not an uncompressed tar archive. Images are read by offset, so "
                "decompress it first."
            ) from None
        failures.append(f"{file}: everything after image {len(images):,} ({error})")
    return [ImageReference(file, captions_by_key.get(key, ()), member) for key, member in images]


def _read_members(stream: BinaryIO) -> Iterator[TarMember]:
    """Yield the regular files of a ustar, pax or GNU archive. Raises ValueError if it is corrupt.

    `tarfile` takes ten times as long, which is a minute for 100,000 img2dataset samples.
    """
    position, long_name = 0, b""
    members_by_name: dict[bytes, TarMember] = {}
    while (header := stream.read(BLOCK_SIZE)) != _END_BLOCK:
        if len(header) < BLOCK_SIZE or header[257:262] != b"ustar":
            raise ValueError(f"no tar header at byte {position:,}")
        name, size, entry_type = _parse_string(header[:100]), _parse_size(header), header[156:157]
        if header[262] == 0 and header[345]:  # POSIX splits a long name; GNU has other fields here
            name = _parse_string(header[345:500]) + b"/" + name
        name, long_name = long_name or name, b""
        member = TarMember(os.fsdecode(name).removeprefix("./"), position + BLOCK_SIZE, size)
        if entry_type in _REGULAR_FILE:
            members_by_name[name] = member
            yield member
        elif entry_type == _PAX_HEADER:
            long_name = match[1] if (match := _PAX_PATH.search(_read_text(stream, member))) else b""
        elif entry_type == _GNU_LONG_NAME:
            long_name = _parse_string(_read_text(stream, member))
        elif entry_type == _HARD_LINK and (
            target := members_by_name.get(_parse_string(header[157:257]))
        ):
            yield target._replace(name=member.name)
        position = member.offset + size + -size % BLOCK_SIZE
        stream.seek(position)


def _parse_string(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _parse_size(header: bytes) -> int:
    digits = header[124:136].strip(b"\0 ") or b"0"
    if not digits.isdigit():
        raise ValueError("a tar header has an invalid size")
    return int(digits, 8)


def _read_text(stream: BinaryIO, member: TarMember) -> bytes:
    if member.size > MAX_TEXT_BYTES:
        raise ValueError(f"{member.name} exceeds {MAX_TEXT_BYTES:,} bytes")
    stream.seek(member.offset)
    return stream.read(member.size)
