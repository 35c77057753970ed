"""The interface between the trainer and a data set."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from model.training.mining import HardExampleMiner, MiningInfo


class Appearance(NamedTuple):
    """Pixel-level descriptors, for the loss that keeps similar images of a class together."""

    descriptors: Tensor  # [images, any], unit length
    classes: Tensor  # [images]


class Batch(NamedTuple):
    images: Tensor  # this rank's shard, [images, height, width, channels] in 0..255
    captions: list[str]  # the distinct captions of the global batch, equal on every rank
    matches: Tensor  # [images, captions], true where the caption describes the image
    appearance: Appearance | None = None
    mining: MiningInfo | None = None


@dataclass(frozen=True)
class ValidationSet:
    """Images excluded from training. An image that matches no caption is out of distribution."""

    iter_images: Callable[[], Iterator[Tensor]]  # yields batches, in the order of `matches`
    captions: list[str]
    matches: NDArray[np.bool_]  # [images, captions]
    balance_classes: bool = False  # score by mean recall per class, not by accuracy


class SampleFile(NamedTuple):
    id: str
    label: str | None
    data: bytes


class BatchSource(Protocol):
    description: str  # the data and its credit, for the model card
    labels: tuple[str, ...]  # empty for captioned images
    template: str
    miner: HardExampleMiner | None

    @property
    def validation_set(self) -> ValidationSet: ...

    def __len__(self) -> int:
        """Return the number of training examples per epoch."""

    def sample_epoch(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """Return the `len(self)` example indices of one epoch, in training order."""

    def load_batch(
        self, indices: NDArray[np.int64], shard: slice, rng: np.random.Generator
    ) -> Batch:
        """Return the captions of all `indices` and the images of `indices[shard]`.

        All randomness must come from `rng`, captions first: it has the same state on every rank.
        """

    def prefetch(self, indices: NDArray[np.int64]) -> None:
        """Optionally start loading the images of `indices`, which the next step will request."""

    def iter_texts(self) -> Iterable[str]:
        """Return captions to train a tokenizer on."""

    def iter_samples(self) -> Iterable[SampleFile]:
        """Return the images of the model's sample gallery."""
