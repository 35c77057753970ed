"""Batches of a user's images and texts for the trainer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from model.artifact.config import ModelConfig
from model.errors import ClipserveError
from model.training.custom.augmentation import CROPS, augment
from model.training.custom.dataset import ImageDataset, Rows
from model.training.mining import HardExampleMiner
from model.training.presets import Recipe
from model.training.source import Batch, SampleFile, ValidationSet
from model.utils.device_transfers import to_device
from model.utils.numerics import Vectors

# Half of the steps use one of these, and the other half the model's template.
TEMPLATES = ("{}", "a {}", "a photo of a {}.", "a picture of {}", "an image of the {}")


class CustomBatchSource:
    miner: HardExampleMiner | None = None

    def __init__(
        self,
        data: ImageDataset,
        config: ModelConfig,
        recipe: Recipe,
        sample_count: int = 0,
        features: Vectors | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        """With `features` (a row per image, zero if undecodable), batches hold them, not pixels."""
        self.data, self._config, self._recipe = data, config, recipe
        self._sample_count, self._features = sample_count, features
        self._device = torch.device(device)
        self.description, self.labels = data.description, data.labels
        self.template = config.template

    def __len__(self) -> int:
        row_count = len(self.data.training_rows)
        return row_count * max(1, round(self._recipe.min_epoch / row_count))

    @cached_property
    def validation_set(self) -> ValidationSet:
        """The validation set, built lazily so that the first step does not wait for its images."""
        rows = self.data.validation_rows[self.get_readable_mask(self.data.validation_rows)]
        if not len(rows):
            raise ClipserveError("None of the validation images can be decoded. Check the files.")
        image_texts = [self.data.texts[row] for row in rows]
        texts = self.labels or tuple(dict.fromkeys(text for row in image_texts for text in row))
        return ValidationSet(
            lambda: (torch.from_numpy(images) for images, _ in self._iter_batches(rows)),
            self._format_captions(texts),
            _compute_matches(image_texts, texts),
            balance_classes=self._is_balanced,
        )

    def sample_epoch(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """With balanced classes, small classes are repeated and large ones are subsampled."""
        if not self._is_balanced:
            return rng.permutation(len(self))
        indices_by_class = defaultdict(list)
        for index, row in enumerate(self.data.training_rows):
            for label in self.data.texts[row]:
                indices_by_class[label].append(index)
        quota = math.ceil(len(self) / len(indices_by_class))
        samples = [np.resize(rng.permutation(group), quota) for group in indices_by_class.values()]
        return rng.permutation(np.concatenate(samples))[: len(self)]

    def load_batch(
        self, indices: NDArray[np.int64], shard: slice, rng: np.random.Generator
    ) -> Batch:
        rows = self._get_rows(indices)
        image_texts = [self.data.texts[row] for row in rows]
        choices = rng.integers([len(texts) for texts in image_texts])
        chosen_texts = (texts[choice] for texts, choice in zip(image_texts, choices, strict=True))
        texts = tuple(dict.fromkeys(chosen_texts))
        if 0 < len(self.labels) <= len(rows):  # a class absent from the batch is still a negative
            texts = self.labels
        template = TEMPLATES[rng.integers(len(TEMPLATES))] if rng.random() < 0.5 else None

        values, is_readable = self._load(rows[shard])
        matches = _compute_matches(image_texts[shard], texts) & is_readable[:, None]
        # All ranks need equal shards, so a readable example is repeated for each undecodable one.
        substitute = is_readable.argmax()
        values[~is_readable], matches[~is_readable] = values[substitute], matches[substitute]
        images = to_device(values, self._device)
        if self._recipe.augmentation:
            images = augment(images, CROPS[self._recipe.augmentation], rng)
        return Batch(images, self._format_captions(texts, template), torch.from_numpy(matches))

    def prefetch(self, indices: NDArray[np.int64]) -> None:
        """Do nothing on a CPU, where decoding would compete with the step for its cores."""
        if self._features is None and self._device.type != "cpu":
            self.data.prefetch(self._get_rows(indices))

    def iter_texts(self) -> Iterable[str]:
        if not self.labels:
            return (text for row in self.data.training_rows for text in self.data.texts[row])
        return (
            text
            for template in (None, *TEMPLATES)
            for text in self._format_captions(self.labels, template)
        )

    def iter_samples(self) -> Iterator[SampleFile]:
        shuffled_rows = np.random.default_rng(self._recipe.seed).permutation(
            self.data.training_rows
        )
        rows = np.sort(shuffled_rows[: self._sample_count])
        for index, row in enumerate(rows[self.get_readable_mask(rows)]):
            label = self.data.texts[row][0] if self.labels else None
            yield SampleFile(f"sample-{index:04}", label, self.data.references[row].read_bytes())

    def load_images(self, rows: Rows | list[np.intp]) -> NDArray[Any]:
        """Return the pixels or the features of `rows`. An undecodable image is all zeros."""
        return self._load(rows)[0]

    def get_readable_mask(self, rows: Rows) -> NDArray[np.bool_]:
        return np.array([flag for _, mask in self._iter_batches(rows) for flag in mask], bool)

    @property
    def _is_balanced(self) -> bool:
        return bool(self.labels) and self._recipe.balance_classes

    def _load(self, rows: Rows | list[np.intp]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        if self._features is None:
            return self.data.load(rows)
        features = self._features[rows]
        return features, np.asarray(features.any(1))

    def _iter_batches(self, rows: Rows) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_]]]:
        size = self._recipe.micro_batch or self._recipe.batch_size
        if self._features is None:
            return self.data.iter_batches(rows, size)
        return (self._load(rows[start : start + size]) for start in range(0, len(rows), size))

    def _get_rows(self, indices: NDArray[np.int64]) -> Rows:
        return self.data.training_rows[indices % len(self.data.training_rows)]

    def _format_captions(self, texts: tuple[str, ...], template: str | None = None) -> list[str]:
        return self._config.format_prompts(texts, template) if self.labels else list(texts)


def _compute_matches(
    image_texts: Sequence[tuple[str, ...]], texts: Sequence[str]
) -> NDArray[np.bool_]:
    """Return [images, texts], true where the text is among those of the image."""
    columns = {text: column for column, text in enumerate(texts)}
    matches = np.zeros((len(image_texts), len(texts)), bool)
    for row, true_texts in enumerate(image_texts):
        matches[row, [columns[text] for text in true_texts if text in columns]] = True
    return matches
