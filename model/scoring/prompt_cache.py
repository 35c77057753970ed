"""A disk cache of prompt embeddings, which all workers and later starts use."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np
from filelock import FileLock

from model.errors import ClipserveError
from model.utils.cache import get_cache_directory
from model.utils.numerics import Vectors

MAX_PROMPTS = 20_000  # about 80 MB at 768 dimensions; the oldest are evicted

log = logging.getLogger(__name__)


class PromptCache:
    """Keys are hashes, so no text is stored. A disk error is logged and counts as a miss."""

    def __init__(self, name: str) -> None:
        self._name = name

    def get(self, texts: Sequence[str]) -> dict[str, Vectors]:
        select = "SELECT vector FROM prompts WHERE hash = ?"
        try:
            with self._connect() as db:
                rows = {text: db.execute(select, [_hash(text)]).fetchone() for text in texts}
        except (sqlite3.Error, ClipserveError) as error:
            log.warning("Cannot read the prompt cache: %s", error)
            return {}
        return {text: np.frombuffer(row[0], np.float32) for text, row in rows.items() if row}

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        rows = [
            (_hash(text), vector.tobytes())
            for text, vector in vectors.items()
            if np.isfinite(vector).all()
        ]
        trim = "DELETE FROM prompts WHERE rowid <= (SELECT max(rowid) FROM prompts) - ?"
        try:
            with self._connect() as db, db:
                db.executemany("INSERT OR IGNORE INTO prompts VALUES (?, ?)", rows)
                db.execute(trim, [MAX_PROMPTS])
        except (sqlite3.Error, ClipserveError) as error:
            log.warning("Cannot write the prompt cache: %s", error)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock across processes, so that one worker fills the cache while the others wait."""
        with ExitStack() as stack:
            with suppress(OSError, ClipserveError):  # a read-only cache cannot be filled anyway
                stack.enter_context(FileLock(get_cache_directory("prompts") / f"{self._name}.lock"))
            yield

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(
            sqlite3.connect(get_cache_directory("prompts") / f"{self._name}.sqlite3")
        ) as db:
            db.execute("CREATE TABLE IF NOT EXISTS prompts (hash BLOB UNIQUE, vector BLOB)")
            yield db


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
