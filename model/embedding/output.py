"""The output directory. Each part file is replaced atomically, and there is no other state."""

import math
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from model.embedding.schema import FINGERPRINT_KEY, MODEL_NAME_KEY
from model.errors import ClipserveError
from model.utils.files import write_atomically

PART_PATTERN = "part-*.parquet"
MAX_PART_ROWS, MAX_PART_BYTES = 16_384, 32 << 20
# A kill loses the rows that are not yet written: at most this fraction of the elapsed time, within
# the bounds below. So a short job saves its progress early, and a long one writes large parts.
UNSAVED_TIME_FRACTION = 0.25
MIN_FLUSH_SECONDS, MAX_FLUSH_SECONDS = 1, 60


@contextmanager
def lock_output_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`, and delete the temporary files of a killed run."""
    directory.mkdir(parents=True, exist_ok=True)
    if not list_parts(directory):
        for entry in directory.iterdir():
            if not entry.name.startswith(("_", ".", "lost+found")):
                raise ClipserveError(
                    f"{directory} contains {entry.name}, which is not output of `clipserve embed`. "
                    "Give --out a new or empty directory."
                )
    try:
        lock = FileLock(directory / "_lock").acquire(blocking=False)
    except Timeout:
        raise ClipserveError(f"Another `clipserve embed` is writing to {directory}.") from None
    with lock:
        for temporary_path in directory.glob(f".{PART_PATTERN}.*"):
            temporary_path.unlink()
        yield


def list_parts(directory: Path) -> list[Path]:
    return sorted(directory.glob(PART_PATTERN))


def read_column_names(directory: Path, model_name: str, fingerprint: str) -> set[str]:
    """Return the columns of the existing parts. Raise ClipserveError if one has another model."""
    column_names = set[str]()
    for part in list_parts(directory):
        with _translate_read_errors(part):
            schema = pq.read_schema(part)
        metadata = schema.metadata or {}
        if (actual := metadata.get(FINGERPRINT_KEY, b"none").decode()) != fingerprint:
            raise ClipserveError(
                f"{part} was written with another model, "
                f"{metadata.get(MODEL_NAME_KEY, b'unknown').decode()} (fingerprint {actual}), and "
                f"--model is {model_name} ({fingerprint}). Use that model, or another --out."
            )
        column_names.update(schema.names)
    return column_names


def read_part(part: Path, column_names: list[str] | None = None) -> pa.Table:
    """Read those of `column_names` that the part has, or by default all its columns."""
    with _translate_read_errors(part), pq.ParquetFile(part) as file:
        return file.read(column_names, use_threads=False)


def write_part(part: Path, table: pa.Table) -> None:
    try:
        with write_atomically(part) as temporary_path:
            pq.write_table(table, temporary_path, use_dictionary=["source", "error"])
    except OSError as error:
        raise ClipserveError(
            f"Cannot write {part} ({error.strerror or error}). The other parts are intact: free "
            "some disk space, and the same command continues."
        ) from error


def write_parts(directory: Path, tables: Iterable[pa.Table]) -> None:
    """Append `tables` as new parts. If the iterable raises, its earlier rows are still written."""
    buffer, buffered_rows, buffered_bytes = list[pa.Table](), 0, 0
    start_time = time.monotonic()
    flush_time = -math.inf  # the first rows are written immediately, to fail early

    def flush_buffer() -> None:
        table = pa.concat_tables(buffer)
        buffer.clear()
        # The time sorts the parts in the order of writing. The suffix makes the name unique.
        name = f"{time.time_ns()}-{uuid.uuid4().hex[:6]}"
        write_part(directory / PART_PATTERN.replace("*", name), table)

    try:
        for table in tables:
            buffer.append(table)
            buffered_rows += table.num_rows
            buffered_bytes += table.nbytes
            now = time.monotonic()
            interval = min(UNSAVED_TIME_FRACTION * (now - start_time), MAX_FLUSH_SECONDS)
            is_due = now - flush_time >= max(interval, MIN_FLUSH_SECONDS)
            if is_due or buffered_rows >= MAX_PART_ROWS or buffered_bytes >= MAX_PART_BYTES:
                flush_buffer()
                buffered_rows, buffered_bytes, flush_time = 0, 0, now
    finally:
        if buffer:
            flush_buffer()


@contextmanager
def _translate_read_errors(part: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        raise ClipserveError(
            f"Cannot read {part} ({error}). If it is corrupt, delete it, and the same command "
            "embeds its images again."
        ) from error
