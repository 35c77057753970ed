"""Reserves disk space in a file, so that items can be deleted on a full disk.

A deletion overwrites the item with zeros, which first pass through SQLite's write-ahead log.
"""

import os
from pathlib import Path

from service.gallery.stores.sql.rows import STATEMENT_BYTES


def estimate_deletion_bytes(image_bytes: int) -> int:
    """Return the space to delete a batch whose largest image has `image_bytes`, per MiB step."""
    return 2 * STATEMENT_BYTES + (image_bytes >> 20) * (5 << 18)


class DiskReserve:
    def __init__(self, path: Path) -> None:
        self._path = path

    @property
    def size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def grow_to(self, size: int) -> None:
        if (missing := size - self.size) > 0:
            with self._path.open("ab") as file:
                file.write(os.urandom(missing))  # a file system might compress zeros

    def release(self, size: int) -> None:
        """Free `size` bytes, or the entire reserve if it is smaller."""
        if self.size:
            os.truncate(self._path, max(0, self.size - size))
