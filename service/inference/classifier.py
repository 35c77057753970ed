"""Zero-shot classification. Concurrent requests are scored in one batch."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache

from model.images.preprocessing import Pixels
from model.scoring.labels import (
    LabelSet,
    Prediction,
    Scorer,
    format_predictions,
    resolve_labels_and_prompts,
)
from model.utils.numerics import Vectors
from service import metrics
from service.inference.batcher import BatchedCall
from service.inference.embedder import Embedder, EncodedImage

CACHED_LABEL_SETS = 8
SCORES_PER_STEP = 4096  # a long request yields to the event loop after this many

BatchKey = tuple[Scorer, int | None]  # requests with the same scorer and `k` are scored together


class ClassificationService:
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self._label_sets = LRUCache[tuple[str | None, ...], LabelSet](CACHED_LABEL_SETS)
        self._classify = BatchedCall("scoring", self._classify_batch, inline=True)
        self._confident_counter = metrics.PREDICTIONS.labels("true")
        self._unconfident_counter = metrics.PREDICTIONS.labels("false")

    async def get_label_set(self, labels: Sequence[str], template: str | None) -> LabelSet:
        """Return the cached label set. `labels` and `template` default to the model's."""
        if not (label_set := self._label_sets.get(key := (template, *labels))):
            labels, texts = resolve_labels_and_prompts(self.embedder.model.config, labels, template)
            prompts = await self.embedder.embed_prompts(texts)
            label_set = self.embedder.model.create_label_set_from_embeddings(
                labels, prompts, template
            )
            self._label_sets[key] = label_set
        return label_set

    async def classify(self, scorer: Scorer, image: EncodedImage, k: int | None) -> Prediction:
        """Return the prediction for `image`, with its best `k` scores or all of them."""
        if image.batch_size == 1:  # no other request is about to be scored, and queueing costs 5%
            return self._predict(scorer, k, [image])[0]
        return await self._classify(((scorer, k), image))

    async def classify_all(
        self, scorer: Scorer, images: Sequence[EncodedImage], k: int | None = None
    ) -> list[Prediction]:
        """Return a prediction for each of `images`, with its best `k` scores or all of them."""
        results, step = [], max(1, SCORES_PER_STEP // len(scorer.labels))
        for start in range(0, len(images), step):
            results += self._predict(scorer, k, images[start : start + step])
            await asyncio.sleep(0)
        return results

    def _classify_batch(self, requests: list[tuple[BatchKey, EncodedImage]]) -> list[Prediction]:
        images = defaultdict(list)
        for key, image in requests:
            images[key].append(image)
        results = {key: iter(self._predict(*key, group)) for key, group in images.items()}
        return [next(results[key]) for key, _ in requests]

    def _predict(
        self, scorer: Scorer, k: int | None, images: Sequence[EncodedImage]
    ) -> list[Prediction]:
        predictions = format_predictions(scorer.labels, scorer.score(*to_batch(images)), k)
        if confident_count := sum(prediction["confident"] for prediction in predictions):
            self._confident_counter.inc(confident_count)
        if confident_count < len(images):
            self._unconfident_counter.inc(len(images) - confident_count)
        return predictions


def to_batch(images: Sequence[EncodedImage]) -> tuple[Vectors, list[Pixels]]:
    """Return the arguments of `Scorer.score` for `images`."""
    prepared = [image.pixels for image in images if image.pixels is not None]
    return np.array([image.vector for image in images]), prepared
