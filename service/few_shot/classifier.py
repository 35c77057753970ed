"""A few-shot classifier fitted on gallery items, for the service and the commands alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from model.images.preprocessing import Pixels
from model.runtime import Model
from model.scoring.few_shot.classifier import FewShotClassifier
from model.scoring.few_shot.gram import IncrementalGram
from model.scoring.few_shot.neighbours import DUPLICATE_SIMILARITY
from model.scoring.labels import Scores, check_template
from model.utils.numerics import Indices, Vectors
from service.errors import OptionError
from service.few_shot.report import CrossValidationReport, build_report
from service.few_shot.support_sets import SupportSet
from service.gallery.domain.fields import normalize_nfc
from service.gallery.domain.items import Item


@dataclass(eq=False)
class CollectionClassifier:
    """A collection's classifier over all of its labels, or over a subset."""

    labels: list[str]
    columns: Indices | slice  # the indices of `labels` in `classifier.labels`
    classifier: FewShotClassifier
    support_set: SupportSet
    gram: IncrementalGram
    model: Model

    def score(self, images: Vectors, pixels: Sequence[Pixels] = ()) -> Scores:
        """Score without the digits model's multi-digit check, because a label may be "12"."""
        max_logits = self.model.compute_input_logits(pixels)
        scores = self.classifier.score(images, self.columns, max_logits)
        example_mask = scores.similarity.max(1) >= DUPLICATE_SIMILARITY
        example_ids = [
            self._find_nearest_id(image) if is_example else None
            for image, is_example in zip(images, example_mask, strict=True)
        ]
        return scores._replace(example_ids=example_ids)

    def restrict_labels(self, labels: Sequence[str]) -> "CollectionClassifier":
        """Return the same classifier, restricted to `labels`."""
        labels = list(dict.fromkeys(map(normalize_nfc, labels)))
        columns = {label: column for column, label in enumerate(self.classifier.labels)}
        if unknown := [label for label in labels if label not in columns]:
            raise OptionError(
                "no_examples",
                "labels",
                f"The collection has no item labelled {unknown[0][:100]!r}. "
                "Add one, or remove that label from `labels`.",
            )
        return replace(self, labels=labels, columns=np.array([columns[label] for label in labels]))

    @cached_property
    def report(self) -> CrossValidationReport:
        return build_report(self.classifier, self.support_set.items)

    def _find_nearest_id(self, image: Vectors) -> str:
        vectors = self.support_set.vectors
        cosines = vectors @ image / np.sqrt(np.vecdot(vectors, vectors))
        return self.support_set.items[int(cosines.argmax())].id


def list_labels(items: Iterable[Item]) -> list[str]:
    return sorted({item.label for item in items if item.label})


def fit_classifier(
    model: Model, items: Sequence[Item], vectors: Vectors, template: str | None
) -> CollectionClassifier:
    """Fit on those of `items` that have a label, of which there must be at least one."""
    check_template(template)
    prompts = model.encode_prompts(model.config.format_prompts(list_labels(items), template))
    return fit_classifier_with_prompts(model, SupportSet(list(items), vectors), prompts)


def fit_classifier_with_prompts(
    model: Model,
    support_set: SupportSet,
    prompt_embeddings: Vectors | None,
    previous: CollectionClassifier | None = None,
) -> CollectionClassifier:
    """`prompt_embeddings` follow `list_labels`. The Gram matrix of `previous` is reused."""
    labelled = support_set.select([bool(item.label) for item in support_set.items])
    labels = list_labels(labelled.items)
    class_indices: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
    classes = np.array([class_indices[item.label] for item in labelled.items])
    item_ids = [item.id for item in labelled.items]
    gram = IncrementalGram(item_ids, labelled.vectors, previous.gram if previous else None)
    scale, background = model.config.calibration.scale, model.background
    classifier = FewShotClassifier(
        labels, labelled.vectors, classes, gram.matrix, prompt_embeddings, scale, background
    )
    return CollectionClassifier(labels, slice(None), classifier, labelled, gram, model)
