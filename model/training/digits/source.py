"""The digits preset's data: MNIST and synthetic images, normalized once and kept as tensors."""

import random
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from model.artifact.config import InkPreprocessing, ModelConfig
from model.data.mnist import CREDIT, load_mnist
from model.errors import ClipserveError
from model.training.digits import chunks
from model.training.digits.attributes import measure_attributes
from model.training.digits.augmentation import augment
from model.training.digits.captions import sample_step_captions
from model.training.digits.chunks import Chunk, MnistSubset
from model.training.digits.generator import NO_DIGIT
from model.training.distributed import DistributedContext
from model.training.mining import HardExampleMiner, MiningInfo
from model.training.presets import Recipe
from model.training.source import Appearance, Batch, SampleFile, ValidationSet
from model.utils.device_transfers import to_device

VALIDATION_FRACTION = 1 / 15
# Per MNIST image. The total grows with the epochs, so that a longer run does not memorize them.
SYNTHETIC_IMAGES_PER_EPOCH = 0.11
SYNTHETIC_POOL_FACTOR = 2.0  # the number of images rendered, as a multiple of that total
SYNTHETIC_REPLACEMENT_FRACTION = 0.3  # of an epoch's MNIST images, replaced by synthetic ones
MINED_FRACTION = 0.45  # of a batch
FULL_STRENGTH_EPOCHS = 8  # a shorter run scales down augmentation, synthetic data and mining
SAMPLES_PER_DIGIT = 100
TOKENIZER_STEP_COUNT = 300  # the tokenizer is trained on the captions of this many steps
ATTRIBUTE_QUANTILES = (0.35, 0.65)  # of each digit in MNIST: thin is below, thick above


class DigitSource:
    # Checkpoints store this text to detect changed data, so its wording is part of the format.
    description = f"{CREDIT}, with synthetic pen strokes, type and paper"
    labels = tuple("0123456789")
    template = "{}"
    miner: HardExampleMiner | None = None

    def __init__(
        self,
        root: Path,
        config: ModelConfig,
        recipe: Recipe,
        context: DistributedContext,
        *,
        validation_only: bool = False,
    ) -> None:
        """With `validation_only`, no training image is rendered, and `load_batch` is unusable."""
        if not isinstance(config.preprocessing, InkPreprocessing):
            raise ClipserveError("--data mnist takes the preset digits or digits-long.")
        self._preprocessing, self._context = config.preprocessing, context
        self._shape = config.input_shape
        self._mnist = load_mnist(root, train=True)
        order = np.random.default_rng(0).permutation(len(self._mnist[1]))
        self._validation_rows, self._training_rows = np.split(
            order, [int(VALIDATION_FRACTION * len(order))]
        )
        mnist_count = len(self._training_rows)

        self._strength = min(1, recipe.epochs / FULL_STRENGTH_EPOCHS)
        synthetic_count = int(
            SYNTHETIC_IMAGES_PER_EPOCH * mnist_count * recipe.epochs * self._strength
        )
        self._length = mnist_count + min(synthetic_count, mnist_count)
        synthetic_count = min(int(SYNTHETIC_POOL_FACTOR * synthetic_count), recipe.max_drawn)
        validation_mnist = self.get_mnist_subset(validation=True)
        validation_chunk = Chunk(
            validation_mnist, "validation", min(synthetic_count // 12, len(self._validation_rows))
        )
        pixels, validation_labels = self._preprocess(validation_mnist, [validation_chunk])
        matches = validation_labels.cpu().numpy()[:, None] == np.arange(10)
        self.validation_set = ValidationSet(
            lambda: iter(pixels.split(512)), [*self.labels], matches
        )
        if not validation_only:
            self._load_training_set(synthetic_count, f"training {recipe.seed}")

    def get_mnist_subset(self, *, validation: bool) -> MnistSubset:
        """Return MNIST's validation images if `validation`, and otherwise its training images."""
        rows = self._validation_rows if validation else self._training_rows
        return MnistSubset(self._mnist[0][rows], self._mnist[1][rows])

    def __len__(self) -> int:
        return self._length

    def sample_epoch(self, rng: np.random.Generator) -> NDArray[np.int64]:
        return rng.permutation(len(self))

    def load_batch(
        self, indices: NDArray[np.int64], shard: slice, rng: np.random.Generator
    ) -> Batch:
        captions = sample_step_captions(random.Random(int(rng.integers(2**63))))
        meanings = captions.values()
        mnist_count = len(self._training_rows)  # a higher index selects a synthetic image
        is_retained = (indices < mnist_count) & (
            rng.random(len(indices)) >= SYNTHETIC_REPLACEMENT_FRACTION * self._strength
        )
        indices = np.where(
            is_retained, indices, rng.integers(mnist_count, len(self._images), len(indices))
        )
        device = self._context.device
        assert self.miner
        is_mined = to_device(rng.random(len(indices)) < MINED_FRACTION * self._strength, device)
        all_rows = self.miner.sample_rows(len(indices), rng).where(
            is_mined, to_device(indices, device)
        )
        rows = all_rows[shard]
        images, digits = augment(self._images[rows], self._strength, rng), self._digits[rows]

        low, high = self._attribute_bounds[digits].unbind(1)
        attributes = measure_attributes(images[..., 0])
        image_signs = (attributes > high).int() - (attributes < low).int()  # [images, attributes]
        caption_signs = to_device([meaning.attribute_signs for meaning in meanings], device)
        digit_matches = [
            [digit in meaning.digits for meaning in meanings] for digit in range(NO_DIGIT + 1)
        ]
        matches = to_device(digit_matches, device)[digits]
        matches &= ((caption_signs == 0) | (caption_signs == image_signs[:, None])).all(2)
        # Taken before augmentation, so that a slight warp does not change an image's neighbours.
        pooled_pixels = F.avg_pool2d(self._images[rows][..., 0].float(), 2).flatten(1)
        appearance = Appearance(F.normalize(pooled_pixels, dim=1), digits)
        label_indices = [index for index, meaning in enumerate(meanings) if meaning.is_label]
        mining_info = MiningInfo(self.miner, all_rows, to_device(label_indices, device))
        return Batch(images, list(captions), matches, appearance, mining_info)

    def prefetch(self, indices: NDArray[np.int64]) -> None:
        """Do nothing, since every image is already on the device."""

    def iter_texts(self) -> Iterator[str]:
        rng = random.Random(0)
        for _ in range(TOKENIZER_STEP_COUNT):
            yield from sample_step_captions(rng)

    def iter_samples(self) -> list[SampleFile]:
        """Return the first SAMPLES_PER_DIGIT of each digit's shuffled training images."""
        images, digits = self._mnist
        sample_rows = [
            self._training_rows[digits[self._training_rows] == digit][:SAMPLES_PER_DIGIT]
            for digit in range(10)
        ]
        files = []
        for index in np.sort(np.concatenate(sample_rows)):
            Image.fromarray(images[index]).save(file := BytesIO(), "PNG")
            files.append(SampleFile(f"mnist-{index:05}", str(digits[index]), file.getvalue()))
        return files

    def _load_training_set(self, synthetic_count: int, seed: str) -> None:
        mnist_count, mnist = len(self._training_rows), self.get_mnist_subset(validation=False)
        self._images, self._digits = self._preprocess(
            mnist, chunks.split_into_chunks(mnist, seed, synthetic_count)
        )
        self.miner = HardExampleMiner(len(self._images), self._context.device)
        attributes = measure_attributes(self._images[:mnist_count, ..., 0])
        quantiles = attributes.new_tensor(ATTRIBUTE_QUANTILES)
        bounds = [
            attributes[self._digits[:mnist_count] == d].quantile(quantiles, 0) for d in range(10)
        ]
        # [digit or NO_DIGIT, low or high, attribute]
        self._attribute_bounds = torch.stack([*bounds, bounds[0]])

    def _preprocess(
        self, mnist: MnistSubset, synthetic_chunks: list[Chunk]
    ) -> tuple[Tensor, Tensor]:
        """Return the preprocessed pixels and labels of `mnist`, then of `synthetic_chunks`."""
        preprocessing = self._preprocessing
        tasks = [
            partial(chunks.preprocess_mnist, part, preprocessing)
            for part in mnist.split_into_shards()
        ]
        tasks += [
            partial(chunks.render_digit_images, chunk, preprocessing)
            for chunk in synthetic_chunks
            if chunk.image_count
        ]
        total = len(mnist.digits) + sum(chunk.image_count for chunk in synthetic_chunks)
        pixels, digits = np.empty((total, *self._shape), np.uint8), np.empty(total, np.int64)
        end = 0
        for preprocessed in self._context.run_tasks("Preparing image chunks", tasks):
            start, end = end, end + len(preprocessed.digits)
            pixels[start:end], digits[start:end] = preprocessed
        device = self._context.device
        return torch.from_numpy(pixels).to(device), torch.from_numpy(digits).to(device)
