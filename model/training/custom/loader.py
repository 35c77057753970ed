"""Hashing and decoding images in a worker pool, with prefetching and an optional cache.

torch's DataLoader does not fit: each of its workers holds torch, and exits on the SIGTERM that
torchrun sends to the process group, before the trainer has saved a checkpoint.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from model.artifact.config import Preprocessing
from model.data.reading import ReadFailure, load_pixels
from model.data.reference import ImageReference
from model.errors import InputError
from model.images.preprocessing import Pixels
from model.training.processes import create_process_pool, get_worker_count, translate_worker_errors
from model.utils.batches import batched

Result = TypeVar("Result")

MAX_HASH_CHUNK_SIZE, MAX_DECODE_CHUNK_SIZE = 1024, 64  # images per task


class ImageLoader:
    def __init__(self, preprocessing: Preprocessing, *, use_processes: bool, cache: bool) -> None:
        """Processes take a second to start, but unlike threads they do not share the GIL."""
        self._decode = partial(_map_chunk, partial(load_pixels, preprocessing=preprocessing))
        self._worker_count, self._is_caching = get_worker_count(), cache
        create_pool = create_process_pool if use_processes else ThreadPoolExecutor
        self._pool: Executor = create_pool(self._worker_count)
        self._cache: dict[ImageReference, Pixels | ReadFailure] = {}
        # Each prefetched image's task, and its index in the task's result.
        self._pending: dict[ImageReference, tuple[Future[list[Pixels | ReadFailure]], int]] = {}

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def compute_digests(
        self, references: Sequence[ImageReference]
    ) -> Iterator[bytes | ReadFailure]:
        """Yield the SHA-256 of each image's encoded bytes, in order."""
        chunks = self._split_into_chunks(references, MAX_HASH_CHUNK_SIZE)
        with translate_worker_errors():
            for digests in self._pool.map(partial(_map_chunk, _compute_digest), chunks):
                yield from digests

    def prefetch(self, references: Sequence[ImageReference]) -> None:
        """Start decoding images that a later call of `load` will request."""
        missing = [
            reference
            for reference in dict.fromkeys(references)
            if reference not in self._cache and reference not in self._pending
        ]
        with translate_worker_errors():
            for chunk in self._split_into_chunks(missing, MAX_DECODE_CHUNK_SIZE):
                task = self._pool.submit(self._decode, chunk)
                self._pending |= {reference: (task, index) for index, reference in enumerate(chunk)}

    def load(self, references: Sequence[ImageReference]) -> list[Pixels | ReadFailure]:
        self.prefetch(references)
        results = self._cache if self._is_caching else {}
        with translate_worker_errors():
            for reference in references:
                if reference not in results:
                    task, index = self._pending.pop(reference)
                    results[reference] = task.result()[index]
        return [results[reference] for reference in references]

    def _split_into_chunks(
        self, references: Sequence[ImageReference], max_size: int
    ) -> Iterator[list[ImageReference]]:
        return batched(references, min(max_size, math.ceil(len(references) / self._worker_count)))


def _map_chunk(
    function: Callable[[ImageReference], Result], references: list[ImageReference]
) -> list[Result | ReadFailure]:
    results: list[Result | ReadFailure] = []
    for reference in references:
        try:
            results.append(function(reference))
        except InputError as error:
            results.append(ReadFailure.from_error(reference, error))
    return results


def _compute_digest(reference: ImageReference) -> bytes:
    return hashlib.sha256(reference.read_bytes()).digest()
