"""Serves each collection's labels as a classifier, and its tags as a tagger."""

import asyncio
from collections.abc import Sequence

import numpy as np

from model.runtime import Model
from model.scoring.few_shot.tagger import FewShotTagger
from model.scoring.labels import check_template
from service.errors import ApiError, OptionError
from service.few_shot.classifier import (
    CollectionClassifier,
    fit_classifier_with_prompts,
    list_labels,
)
from service.few_shot.fitted_cache import FittedModelCache
from service.few_shot.report import CrossValidationReport
from service.few_shot.support_sets import SupportSet, SupportSetCache
from service.gallery.domain.fields import normalize_nfc
from service.gallery.domain.items import SAMPLES_COLLECTION, Item
from service.gallery.gallery import Gallery
from service.gallery.stores.sqlite import SqliteStore
from service.inference.classifier import ClassificationService


class FewShotService:
    def __init__(
        self, model: Model, zero_shot: ClassificationService, gallery: Gallery, max_texts: int
    ) -> None:
        self._model, self._zero_shot, self._max_texts = model, zero_shot, max_texts
        self._gallery, self._support_sets = gallery, SupportSetCache(gallery.store)
        self._samples = SupportSet(gallery.samples.items, gallery.samples.vectors)
        self._classifiers = FittedModelCache(self._load_support_set, self._fit_classifier)
        self._taggers = FittedModelCache(self._load_support_set, self._fit_tagger)
        self._report_lock = asyncio.Lock()

    async def get_classifier(
        self, collection: str, labels: Sequence[str], template: str | None
    ) -> CollectionClassifier:
        """Return the collection's classifier, restricted to `labels` unless that is empty."""
        await self._check_ready(collection, template)
        if not (classifier := await self._classifiers.get(collection, template)):
            raise make_no_examples_error("a `label`")
        return classifier.restrict_labels(labels) if labels else classifier

    async def get_report(self, collection: str, template: str | None) -> CrossValidationReport:
        classifier = await self.get_classifier(collection, (), template)
        async with self._report_lock:  # a large collection's report occupies a core for seconds
            return await asyncio.to_thread(lambda: classifier.report)

    async def get_tagger(self, collection: str, template: str | None) -> FewShotTagger | None:
        """Fit on all the collection's tags, so that no result depends on the requested ones."""
        await self._check_ready(collection, template)
        return await self._taggers.get(collection, template)

    async def _check_ready(self, collection: str, template: str | None) -> None:
        """Raise while examples are pending: a fit on the others would be silently wrong."""
        check_template(template)
        if await self._gallery.prioritize_pending_examples(collection):
            message = "This model is still embedding the collection's examples. Try again shortly."
            raise ApiError(503, "examples_pending", message, {"Retry-After": "2"})

    async def _load_support_set(self, collection: str) -> SupportSet:
        if collection == SAMPLES_COLLECTION:
            return self._samples
        # Reading SQLite's revision on the event loop is faster than a switch to a thread.
        is_local = isinstance(self._gallery.store, SqliteStore)
        if is_local and (support_set := self._support_sets.get_if_current(collection)):
            return support_set
        return await self._gallery.call(self._support_sets.load, collection)

    async def _fit_classifier(
        self, support_set: SupportSet, template: str | None, previous: CollectionClassifier | None
    ) -> CollectionClassifier | None:
        if not (labels := list_labels(support_set.items)):
            return None
        prompt_embeddings = None
        if len(labels) <= self._max_texts:
            prompts = self._model.config.format_prompts(labels, template)
            prompt_embeddings = await self._zero_shot.embedder.embed_prompts(prompts)
        return await asyncio.to_thread(
            fit_classifier_with_prompts, self._model, support_set, prompt_embeddings, previous
        )

    async def _fit_tagger(
        self, support_set: SupportSet, template: str | None, _previous: FewShotTagger | None
    ) -> FewShotTagger | None:
        tags_by_item = [_read_tags(item) for item in support_set.items]
        tags_by_example = [item_tags for item_tags in tags_by_item if item_tags is not None]
        if not (tags := sorted({tag for item_tags in tags_by_example for tag in item_tags})):
            return None
        if len(tags) > self._max_texts:
            raise OptionError(
                "too_many_texts",
                "collection",
                f"The collection has {len(tags):,} distinct tags, over the limit of "
                f"{self._max_texts:,}. Use fewer, or raise CLIPSERVE_MAX_TEXTS.",
            )
        zero_shot = await self._zero_shot.get_label_set(tags, template)

        def fit() -> FewShotTagger:
            examples = support_set.select([item_tags is not None for item_tags in tags_by_item])
            has_tag = np.zeros((len(tags_by_example), len(tags)), bool)
            columns = {tag: column for column, tag in enumerate(tags)}
            for row, item_tags in enumerate(tags_by_example):
                has_tag[row, [columns[tag] for tag in item_tags]] = True
            return FewShotTagger(zero_shot, examples.vectors, has_tag, self._model.background)

        return await asyncio.to_thread(fit)


def make_no_examples_error(required_field: str) -> OptionError:
    return OptionError(
        "no_examples",
        "collection",
        f"The collection has no item with {required_field} that this model has embedded. "
        "Add some with POST /gallery. GET /collections lists the collections.",
    )


def _read_tags(item: Item) -> list[str] | None:
    """Return None if `item` has no tags field. An empty list makes it a negative for every tag."""
    tags = item.metadata.get("tags")
    tags = [tags] if isinstance(tags, str) else tags
    return [normalize_nfc(tag) for tag in tags if tag.strip()] if isinstance(tags, list) else None
