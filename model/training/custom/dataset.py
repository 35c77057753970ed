"""The distinct images of a user's data, split into training and validation rows."""

import hashlib
import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from model.artifact.config import ModelConfig
from model.data.files import MAX_REPORTED_NAMES, report_skipped
from model.data.listing import list_labelled_images
from model.data.reading import ReadFailure, check_failure_rate
from model.data.reference import ImageReference
from model.errors import ClipserveError
from model.images.preprocessing import Pixels
from model.training.custom.loader import ImageLoader
from model.training.distributed import DistributedContext
from model.utils.printable import to_printable
from model.utils.progress import Progress

MAX_CACHE_BYTES = 512 * 2**20  # the decoded pixels are cached if all of them fit
MAX_EAGER_IMAGES = 2000  # a larger set is decoded on demand, in worker processes
MIN_IMAGES = 4
PREFETCH_ROWS = 256
MIN_FAILURES_TO_ABORT = 50  # or the first few lazily decoded images could end a healthy run
# Validation compares every validation image with every validation caption.
MAX_VALIDATION_WITH_CLASSES, MAX_VALIDATION_WITH_CAPTIONS = 2000, 1000

Rows = NDArray[np.int64]


class ImageDataset:
    """Copies of a file are merged into one row with all their texts, so none spans the split."""

    def __init__(
        self, path: Path, config: ModelConfig, context: DistributedContext, *, lazy: bool = True
    ) -> None:
        """Unless `lazy` and the set is large, undecodable images are dropped before the split."""
        listing = list_labelled_images(path)
        file_count = len(listing.references)
        self._context, self._image_shape = context, config.input_shape
        self._loader = ImageLoader(
            config.preprocessing,
            use_processes=file_count > MAX_EAGER_IMAGES,
            cache=file_count * math.prod(config.input_shape) <= MAX_CACHE_BYTES,
        )
        self._lazy_failures: dict[str, ReadFailure] = {}  # by path
        self._loaded_count = 0

        copies_by_digest, failures = self._group_copies(listing.references)
        # It covers undecodable images too, so it does not depend on `lazy`.
        self.content_checksum = _compute_checksum(copies_by_digest)
        if not lazy or file_count <= MAX_EAGER_IMAGES:
            failures += self._remove_undecodable(copies_by_digest)
        report_skipped("unreadable images", list(map(str, failures)))
        check_failure_rate(failures, file_count)

        self.references = [copies[0] for copies in copies_by_digest.values()]
        self.texts = list(map(_merge_texts, copies_by_digest.values()))
        distinct_texts = set(chain.from_iterable(self.texts))
        self.labels = tuple(sorted(distinct_texts)) if listing.has_classes else ()
        self.training_rows, self.validation_rows = self._split_by_content(list(copies_by_digest))
        if len(distinct_texts) < 2:
            kind = "class" if listing.has_classes else "caption"
            raise ClipserveError(
                f"{path} has only the {kind} {min(distinct_texts)!r}. Training needs at least two."
            )
        if len(self) < MIN_IMAGES or not len(self.validation_rows):
            raise ClipserveError(
                f"{path} has {len(self)} distinct images (copies count once), too few for a "
                f"validation set. Provide at least {MIN_IMAGES}, and two per class."
            )
        copy_count = file_count - len(failures) - len(self)
        checksum = _compute_checksum(copies_by_digest) if failures else self.content_checksum
        # Checkpoints store this text to detect changed data, so its wording is part of the format.
        self.description = (
            f"{len(self):,} images "
            + (f"in {len(self.labels):,} classes" if self.labels else "with captions")
            + f", {len(self.validation_rows):,} of them held out"
            + (f", {copy_count:,} copies merged" if copy_count else "")
            + f" (checksum {checksum})"
        )

    def __len__(self) -> int:
        return len(self.references)

    def close(self) -> None:
        self._loader.close()

    def prefetch(self, rows: Rows) -> None:
        self._loader.prefetch(self._get_references(rows))

    def load_pixels(self, rows: Rows | list[np.intp]) -> Pixels:
        """Return [rows, height, width, channels]. An undecodable image is all zeros."""
        return self.load(rows)[0]

    def load(self, rows: Rows | list[np.intp]) -> tuple[Pixels, NDArray[np.bool_]]:
        """Return the pixels of `rows`, and a mask that is false for the undecodable ones."""
        pixels = np.zeros((len(rows), *self._image_shape), np.uint8)
        is_readable = np.ones(len(rows), bool)
        self._loaded_count += len(rows)
        for index, result in enumerate(self._loader.load(self._get_references(rows))):
            if isinstance(result, ReadFailure):
                is_readable[index] = False
                self._record_failure(result)
            else:
                pixels[index] = result
        return pixels, is_readable

    def iter_batches(
        self, rows: Rows, batch_size: int
    ) -> Iterator[tuple[Pixels, NDArray[np.bool_]]]:
        """Yield `load` of consecutive batches of `rows`, decoding ahead of the caller."""
        for start in range(0, len(rows), batch_size):
            self.prefetch(rows[start : start + batch_size + PREFETCH_ROWS])
            yield self.load(rows[start : start + batch_size])

    def report_lazy_failures(self) -> None:
        """Summarize the images that any rank failed to decode. Every rank must call this."""
        failures = set(chain(*self._context.gather_objects(list(self._lazy_failures.values()))))
        report_skipped("unreadable images", sorted(map(str, failures)))

    def _get_references(self, rows: Rows | list[np.intp]) -> list[ImageReference]:
        return [self.references[row] for row in rows]

    def _record_failure(self, failure: ReadFailure) -> None:
        if failure.code == "unreadable_file":  # it was read for hashing, so this may be transient
            raise ClipserveError(
                f"An image changed during the run ({str(failure)!r}). Restore it, then resume."
            )
        if failure.path in self._lazy_failures:
            return
        self._lazy_failures[failure.path] = failure
        if len(self._lazy_failures) <= MAX_REPORTED_NAMES:
            print(f"Skipping {to_printable(str(failure))}", file=sys.stderr)
        if len(self._lazy_failures) >= max(MIN_FAILURES_TO_ABORT, self._loaded_count / 2):
            check_failure_rate(list(self._lazy_failures.values()), self._loaded_count)

    def _group_copies(
        self, references: list[ImageReference]
    ) -> tuple[dict[bytes, list[ImageReference]], list[ReadFailure]]:
        """Group `references` by SHA-256, in order of first appearance. Each rank hashes a shard."""
        local_references = references[self._context.get_shard_slice(len(references))]
        local_results = []
        with self._create_progress("Hashing images", len(local_references)) as progress:
            for result in self._loader.compute_digests(local_references):
                local_results.append(result)
                progress.advance()
        copies_by_digest, failures = defaultdict(list), []
        results = chain.from_iterable(self._context.gather_objects(local_results))
        for reference, result in zip(references, results, strict=True):
            if isinstance(result, ReadFailure):
                failures.append(result)
            else:
                copies_by_digest[result].append(reference)
        return copies_by_digest, failures

    def _remove_undecodable(
        self, copies_by_digest: dict[bytes, list[ImageReference]]
    ) -> list[ReadFailure]:
        """Decode every image, and delete the groups that fail. Returns a failure per file."""
        failures, digests = [], list(copies_by_digest)
        with self._create_progress("Decoding images", len(digests)) as progress:
            for start in range(0, len(digests), PREFETCH_ROWS):
                batch = digests[start : start + PREFETCH_ROWS]
                results = self._loader.load([copies_by_digest[digest][0] for digest in batch])
                for digest, result in zip(batch, results, strict=True):
                    if isinstance(result, ReadFailure):
                        copies = copies_by_digest.pop(digest)
                        failures += [result._replace(path=copy.path) for copy in copies]
                progress.advance(len(batch))
        return failures

    def _create_progress(self, title: str, total: int) -> Progress:
        return Progress(title, total, silent=not self._context.is_main_process)

    def _split_by_content(self, digests: list[bytes]) -> tuple[Rows, Rows]:
        """Hold out a fifth of a small set and a tenth of a larger one, stratified by class.

        The lowest digests are held out, so neither the seed nor a file name affects the split.
        """
        row_count = len(digests)
        limit = MAX_VALIDATION_WITH_CLASSES if self.labels else MAX_VALIDATION_WITH_CAPTIONS
        fraction = min(row_count / 5, max(200, row_count / 10), limit) / row_count
        rows_by_class = defaultdict(list)
        for row in sorted(range(row_count), key=digests.__getitem__):
            rows_by_class[self.texts[row][0] if self.labels else ""].append(row)
        min_count = 1 if self.labels else 2  # a single captioned image has no negative
        is_held_out = np.zeros(row_count, bool)
        for rows in rows_by_class.values():
            count = min(max(min_count, round(fraction * len(rows))), len(rows) - 1)
            is_held_out[rows[:count]] = True
        return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def _merge_texts(copies: Sequence[ImageReference]) -> tuple[str, ...]:
    if len(copies) == 1:
        return copies[0].texts
    return tuple(dict.fromkeys(text for copy in copies for text in copy.texts))


def _compute_checksum(copies_by_digest: dict[bytes, list[ImageReference]]) -> str:
    checksum = hashlib.sha256()
    for digest, copies in copies_by_digest.items():
        checksum.update(digest + repr(_merge_texts(copies)).encode())
    return checksum.hexdigest()[:12]
