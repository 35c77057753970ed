"""Makes a directory unlistable. chmod is not enough, since tests may run as root."""

import errno
import os
from pathlib import Path


def deny_listing(monkeypatch, directory):
    scandir = os.scandir

    def scan_or_deny(path):
        if not isinstance(path, int) and Path(path) == directory:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_or_deny)
