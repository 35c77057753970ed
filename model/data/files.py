"""Finding the images in a directory, the same way for every command."""

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from model.utils.printable import to_printable

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"}
    | {".avif", ".heic", ".heif", ".hif", ".pbm", ".pgm", ".ppm", ".pnm"}
    | {".jp2", ".j2k", ".j2c", ".jpf", ".jpx"}
)
# In lower case: metadata of archivers and file managers, NAS previews, recycle bins and snapshots.
_SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "system volume information", "lost+found", "thumbs.db"}
    | {"desktop.ini", "@eadir", "@__thumb", "@transcode", "@synoresource", "@tmp"}
    | {"#recycle", "@recycle", "@sharebin", "$recycle.bin", "network trash folder", "trashbox"}
    | {"#snapshot", "@snapshot", "@sharesnap", "@recently-snapshot", "~snapshot", "~snapsht"}
    | {"backups.backupdb"}
)
MAX_REPORTED_NAMES = 20
MAX_REPORTED_PER_SUFFIX = 3


@dataclass
class DirectoryScan:
    """The contents of a directory tree. Paths are relative to its root and separated by `/`."""

    root: Path
    images: list[str] = field(default_factory=list)  # sorted within each directory
    other_files: list[str] = field(default_factory=list)
    directories: list[str] = field(default_factory=list)  # the listed directories, "" first
    unreadable: dict[str, str] = field(default_factory=dict)  # error messages by path

    def report(self) -> None:
        """Print the count and some names of the entries that are not in `images`."""
        report_skipped(
            "unreadable directories and links",
            [f"{self.root / path}: {reason}" for path, reason in self.unreadable.items()],
        )
        paths_by_suffix = defaultdict(list)
        for path in self.other_files:
            paths_by_suffix[_get_suffix(path) or "no suffix"].append(path)
        suffix_summaries = [
            f"{suffix} ({len(paths):,}): {', '.join(paths[:MAX_REPORTED_PER_SUFFIX])}"
            + ", ..." * (len(paths) > MAX_REPORTED_PER_SUFFIX)
            for suffix, paths in sorted(paths_by_suffix.items(), key=lambda item: -len(item[1]))
        ]
        report_skipped("files of unsupported types", suffix_summaries, len(self.other_files))


def scan_directory(directory: Path, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> DirectoryScan:
    """List a directory tree, following symbolic links to directories."""
    scan = DirectoryScan(directory)
    _scan_subdirectory(scan, "", suffixes)
    return scan


def list_image_files(directory: Path, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Return every image in a directory tree, sorted, and report the skipped entries."""
    scan = scan_directory(directory, suffixes)
    scan.report()
    return [directory / path for path in scan.images]


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is hidden or belongs to the system, as a recycle bin does."""
    return name.startswith((".", "@GMT-")) or name.lower() in _SYSTEM_NAMES


def report_skipped(description: str, names: Sequence[str], count: int | None = None) -> None:
    if not names or os.environ.get("RANK", "0") != "0":  # under torchrun, only rank 0 prints
        return
    lines = [to_printable(name) for name in names[:MAX_REPORTED_NAMES]]
    if omitted_count := len(names) - len(lines):
        lines.append(f"and {omitted_count:,} more")
    print(f"Skipped {description}: {count or len(names):,}", *lines, sep="\n  ", file=sys.stderr)


def _scan_subdirectory(scan: DirectoryScan, prefix: str, suffixes: frozenset[str]) -> None:
    with os.scandir(scan.root / prefix) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    scan.directories.append(prefix)
    for entry in entries:
        if is_ignored_name(entry.name):
            continue
        path = prefix + entry.name
        try:
            if entry.is_dir():
                if not (entry.is_symlink() and _is_link_to_ancestor(scan.root / path)):
                    _scan_subdirectory(scan, path + "/", suffixes)
            elif not entry.is_file():
                entry.stat()  # raises an error for a dangling link
                scan.other_files.append(path)
            elif _get_suffix(entry.name) in suffixes:
                scan.images.append(path)
            else:
                scan.other_files.append(path)
        except OSError as error:
            scan.unreadable[path] = error.strerror or str(error)


def _get_suffix(path: str) -> str:
    """Return the lower-case suffix. Path.suffix takes longer than listing the file."""
    _, dot, suffix = path.rpartition("/")[2].rpartition(".")
    return (dot + suffix).lower() if dot else ""


def _is_link_to_ancestor(link: Path) -> bool:
    return any(link.samefile(ancestor) for ancestor in link.parents)
