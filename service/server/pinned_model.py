"""Pins the served model's files, so that later changes to its directory affect no worker."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

from model.artifact.loading import LARGE_MODEL_BYTES, ModelArtifact
from model.errors import ClipserveError

StatSignature = tuple[int, int, int]  # inode, size and mtime in nanoseconds


class DirectorySnapshot(NamedTuple):
    path: Path
    files: dict[str, StatSignature]

    @classmethod
    def capture(cls, path: Path) -> "DirectorySnapshot":
        files = [*path.glob("*.json"), *path.glob("*.safetensors")]
        return cls(path, {file.name: _get_stat_signature(file.stat()) for file in files})

    def is_unchanged(self) -> bool:
        return self == self.capture(self.path)


class PinnedModel:
    """Holds small files in memory. Large ones stay open, and so survive deletion or a rename."""

    def __init__(self, artifact: ModelArtifact) -> None:
        self.name, self._snapshot = artifact.config.name, DirectorySnapshot.capture(artifact.path)
        self._files: dict[str, BinaryIO] = {}
        with ExitStack() as exit_stack:
            for name, (_, size, _) in self._snapshot.files.items():
                if size < LARGE_MODEL_BYTES:
                    self._files[name] = BytesIO((artifact.path / name).read_bytes())
                else:
                    self._files[name] = exit_stack.enter_context((artifact.path / name).open("rb"))
            self.close = exit_stack.pop_all().close

    @contextmanager
    def provide_directory(self) -> Iterator[DirectorySnapshot]:
        """Yield the model's directory if it is unchanged, or else a temporary copy of the files."""
        if self._snapshot.is_unchanged():
            yield self._snapshot
            return
        with TemporaryDirectory(prefix="clipserve-model-") as directory:
            for name, file in self._files.items():
                if not isinstance(file, BytesIO):
                    self._check_unmodified(name, file)
                file.seek(0)
                with Path(directory, name).open("wb") as target:
                    shutil.copyfileobj(file, target)
            yield DirectorySnapshot.capture(Path(directory))

    def _check_unmodified(self, name: str, file: BinaryIO) -> None:
        if _get_stat_signature(os.fstat(file.fileno())) != self._snapshot.files[name]:
            raise ClipserveError(
                f"{self._snapshot.path / name} was overwritten in place, so the served model "
                "cannot be loaded again. Send SIGHUP to serve the new one."
            )


def _get_stat_signature(stat: os.stat_result) -> StatSignature:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
