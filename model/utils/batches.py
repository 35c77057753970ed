"""Split an iterable into batches."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np

from model.utils.numerics import Vectors
from model.utils.progress import Progress

Item = TypeVar("Item")

BATCH_SIZE = 16


def batched(items: Iterable[Item], size: int = BATCH_SIZE) -> Iterator[list[Item]]:
    """itertools.batched, which Python 3.11 lacks."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def batch_by_bytes(
    items: Iterable[Item], get_byte_count: Callable[[Item], int], target_bytes: int, max_items: int
) -> Iterator[list[Item]]:
    """End each batch with the item that brings it to `target_bytes`, or to `max_items`."""
    batch, batch_bytes = list[Item](), 0
    for item in items:
        batch.append(item)
        batch_bytes += get_byte_count(item)
        if batch_bytes >= target_bytes or len(batch) == max_items:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch


def encode_in_batches(
    encode: Callable[[list[Item]], Vectors], items: Iterable[Item], progress: Progress | None = None
) -> Vectors:
    """Return the vectors of `items`, in order. There must be at least one item."""
    batch_vectors = []
    for batch in batched(items):
        batch_vectors.append(encode(batch))
        if progress:
            progress.advance(len(batch))
    return np.concatenate(batch_vectors)
