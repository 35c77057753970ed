"""The current state of the files, and why a recorded file is missing."""

import hashlib
import os
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from model.data.files import is_ignored_name
from model.errors import InputError
from service.gallery.domain.sync_protocol import RecordRow

# These assign new inode numbers at each mount, which would make every file appear changed.
UNSTABLE_INODE_FILE_SYSTEMS = ("vfat", "exfat", "msdos", "fat", "cifs", "smb", "fuse", "9p")


class DiskFile(NamedTuple):
    path: str
    size: int
    stat_signature: str  # size:mtime:ctime:inode, which changes whenever the content may have
    mount_point: str


class MissingReason(Enum):
    """The values complete a sentence of the summary."""

    DELETED = "deleted"  # or replaced by another file
    EMPTY_DIRECTORY = "under an empty directory"
    UNMOUNTED = "on a disk that is not mounted"
    INACCESSIBLE = "that cannot be accessed"  # it still exists, or that cannot be determined


class DiskView:
    """Caches what it reads, so each pass over a directory needs a new instance."""

    def __init__(self) -> None:
        self._file_system_types = {
            mount.mountpoint: mount.fstype.lower()
            for mount in psutil.disk_partitions(all=True)
            if mount.fstype != "autofs"  # listed even while nothing is mounted there
        }
        self.get_digest = cache(_compute_digest)
        self._get_mount = cache(self._find_mount)
        self._get_reason_under = cache(_find_missing_reason_under)

    def stat_file(self, path: str) -> DiskFile:
        try:
            status = os.stat(path)  # noqa: PTH116  (a Path costs more than the call)
        except OSError:  # reported when the file is sent
            return DiskFile(path, 0, "0:0:0:0", "")
        mount_point, has_stable_inodes = self._get_mount(path.rpartition("/")[0])
        # ctime detects an edit that restores mtime. Renaming a directory changes neither.
        times, inode = f"{status.st_mtime_ns}:{status.st_ctime_ns}", status.st_ino
        signature = f"{status.st_size}:{times}:{inode * has_stable_inodes}"
        return DiskFile(path, status.st_size, signature, mount_point)

    def get_missing_reason(self, record: RecordRow) -> MissingReason:
        try:
            if not _path_exists(record.path):
                if record.mount_point and record.mount_point not in self._file_system_types:
                    return MissingReason.UNMOUNTED
                return self._get_reason_under(record.path.rpartition("/")[0] or "/")
        except OSError:
            return MissingReason.INACCESSIBLE
        if self.stat_file(record.path).stat_signature == record.stat_signature:
            return MissingReason.INACCESSIBLE
        is_replaced = self.get_digest(record.path) not in (record.digest, None)
        return MissingReason.DELETED if is_replaced else MissingReason.INACCESSIBLE

    def _find_mount(self, directory: str) -> tuple[str, bool]:
        """Return the directory's mount point, and whether its inode numbers are stable."""
        resolved = Path(directory or "/").resolve()
        for mount_point in map(str, [resolved, *resolved.parents]):
            if (file_system := self._file_system_types.get(mount_point)) is not None:
                return mount_point, not file_system.startswith(UNSTABLE_INODE_FILE_SYSTEMS)
        return "", True


def to_path_prefix(directory: str) -> str:
    return directory.rstrip("/") + "/"


def has_inode(file: DiskFile | RecordRow) -> bool:
    """Return whether the stat signature identifies the file under any path, and no copy of it."""
    return not file.stat_signature.endswith(":0")


def get_rename_key(file: DiskFile | RecordRow) -> tuple[str, ...]:
    """Return what a rename preserves: the stat signature without ctime."""
    parts = file.stat_signature.split(":")
    return *parts[:2], parts[-1] if has_inode(file) else file.mount_point


def read_pixel_digest(path: str) -> str:
    """Return "" if the file cannot be read, which is reported when it is sent."""
    from service.gallery.sync.header import compute_pixel_digest  # imports Pillow, which is slow

    with suppress(OSError, InputError):
        return compute_pixel_digest(Path(path).read_bytes())
    return ""


def _compute_digest(path: str) -> str | None:
    with suppress(OSError), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None  # reported when the file is sent


def _find_missing_reason_under(directory: str) -> MissingReason:
    """An empty directory may be the mount point of a disk that is not attached."""
    ancestor = next(filter(_path_exists, [Path(directory), *Path(directory).parents]))
    return MissingReason.DELETED if _contains_files(ancestor) else MissingReason.EMPTY_DIRECTORY


def _path_exists(path: str | Path) -> bool:
    """True for a dangling symlink too. Raises OSError if it cannot be determined."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _contains_files(directory: Path) -> bool:
    with os.scandir(directory) as listing:
        entries = [entry for entry in listing if not is_ignored_name(entry.name)]
    subdirectories = [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]
    return len(subdirectories) < len(entries) or any(map(_contains_files, subdirectories))
