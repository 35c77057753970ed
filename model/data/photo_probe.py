"""Detecting that a data set consists of photos, which a model of handwriting cannot embed."""

from collections.abc import Callable, Sequence
from typing import TypeVar

File = TypeVar("File")

PHOTO_MODEL = "google/siglip-base-patch16-224"  # the model to recommend for them
PROBE_FILE_COUNT = 8


def is_photo_dataset(
    files: Sequence[File], get_confident_flags: Callable[[Sequence[File]], list[bool]]
) -> bool:
    """Return whether a handwriting model is confident about under half of a sample of `files`.

    `get_confident_flags` classifies the sample, and omits the files that it cannot read.
    """
    flags = get_confident_flags(files[:: max(1, len(files) // PROBE_FILE_COUNT)][:PROBE_FILE_COUNT])
    return 2 * sum(flags) < len(flags)
