"""The predictions of a zero-shot or few-shot classifier on a test set, and their metrics."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from model.errors import ClipserveError
from model.evaluation.embedding import EmbeddedDataset
from model.evaluation.retrieval import (
    TOP_K,
    RetrievalResult,
    iter_row_blocks,
    iter_similarities,
    rank_candidates,
)
from model.scoring.labels import LabelSet, Scorer
from model.utils.batches import batched
from model.utils.numerics import select_per_row


class FewShotScorer(Scorer, Protocol):
    """A classifier fitted on a collection's examples."""

    def restrict_labels(self, labels: list[str]) -> Scorer: ...


class PredictionRow(NamedTuple):
    """A row of predictions.csv. An image that was not evaluated has only `file` and `error`."""

    file: str
    expected: str | None = None  # the image's classes or captions, joined by "|"
    predicted: str | None = None
    score: float | None = None  # a cosine similarity, or a few-shot classifier's probability
    correct: bool | None = None
    confident: bool | None = None
    error: str | None = None


@dataclass(frozen=True)
class Evaluation:
    data: EmbeddedDataset
    names: list[str]  # the candidate captions or classes
    true_indices: list[list[int]]  # for each image, the indices of its texts in `names`
    image_to_text: RetrievalResult
    text_to_image: RetrievalResult
    confident: list[bool]  # for each image
    confident_without_true_class: list[bool]  # for each image that has another candidate
    excluded_paths: list[str] | None = None  # images that are the classifier's own examples

    @classmethod
    def from_label_set(cls, data: EmbeddedDataset, label_set: LabelSet) -> Self:
        names, texts = label_set.labels, label_set.prompt_embeddings
        true_indices = _get_true_indices(data, names)
        confident, without_true_class = list[bool](), list[bool]()
        for block in iter_row_blocks(len(data.images), len(names)):
            images = data.images[block]
            similarity = images @ texts.T
            is_accepted = label_set.compute_presence_logits(images, data.pixels[block]) >= 0
            confident += select_per_row(is_accepted, similarity.argmax(1)).tolist()
            for row, indices in zip(similarity, true_indices[block], strict=True):
                row[indices] = -np.inf
            has_candidate = np.isfinite(similarity).any(1)
            is_confident = select_per_row(is_accepted, similarity.argmax(1))
            without_true_class += is_confident[has_candidate].tolist()
        image_to_text = rank_candidates(iter_similarities(data.images, texts), true_indices)
        true_images = _invert_indices(true_indices, len(names))
        text_to_image = rank_candidates(iter_similarities(texts, data.images), true_images)
        return cls(
            data, names, true_indices, image_to_text, text_to_image, confident, without_true_class
        )

    @classmethod
    def from_classifier(cls, data: EmbeddedDataset, classifier: FewShotScorer) -> Self:
        """Evaluate `classifier`. An image whose class has no examples counts as misclassified."""
        row_batches = batched(range(len(data.images)))
        batches = [classifier.score(*data.get_scoring_inputs(rows)) for rows in row_batches]
        is_unseen = np.array(
            [example is None for batch in batches for example in batch.example_ids]
        )
        if not is_unseen.any():
            raise ClipserveError(
                "Every image is one of the collection's examples, so none can test it. "
                "Point --data at other images."
            )
        excluded_paths = [data.paths[row] for row in np.flatnonzero(~is_unseen)]
        data = data.select_rows(np.flatnonzero(is_unseen).tolist())
        _check_classes_overlap(data, classifier.labels)
        probability = np.concatenate([batch.probability for batch in batches])[is_unseen]
        confident = np.concatenate([batch.confident for batch in batches])[is_unseen].tolist()

        names = list(dict.fromkeys([*classifier.labels, *data.get_distinct_texts()]))
        true_indices, label_count = _get_true_indices(data, names), len(classifier.labels)
        true_labels = [[index for index in row if index < label_count] for row in true_indices]
        all_images = np.ones(len(true_indices), bool)  # including those of unknown classes
        return cls(
            data,
            names,
            true_indices,
            replace(rank_candidates(probability, true_labels), has_relevant=all_images),
            rank_candidates(probability.T, _invert_indices(true_labels, label_count)),
            confident,
            _score_without_true_class(data, classifier),
            excluded_paths,
        )

    def compute_confusion_matrix(self) -> NDArray[np.int64]:
        """Return [true class, predicted class]. Any of an image's classes counts as correct."""
        predicted = self.image_to_text.top_indices[:, 0]
        first_true = [indices[0] for indices in self.true_indices]
        true = np.where(self.image_to_text.is_correct[:, 0], predicted, first_true)
        counts = np.zeros((len(self.names),) * 2, np.int64)
        np.add.at(counts, (true, predicted), 1)
        return counts

    def compute_metrics(self) -> dict[str, Any]:
        """Return the metrics of report.json."""
        is_correct, confident = self.image_to_text.is_correct[:, 0], np.array(self.confident)
        false_accepts = self.confident_without_true_class if self.data.has_classes else []
        directions = {"image_to_text": self.image_to_text, "text_to_image": self.text_to_image}
        return {
            "images": len(is_correct),
            "skipped": len(self.data.failures),
            "also_examples": None if self.excluded_paths is None else len(self.excluded_paths),
            "texts": len(self.names),
            "accuracy": float(is_correct.mean()),
            "confident": float(confident.mean()),
            "accuracy_when_confident": _compute_ratio(is_correct[confident].sum(), confident.sum()),
            "confident_without_own_class": _compute_ratio(sum(false_accepts), len(false_accepts)),
            **{
                name: {f"recall@{k}": result.compute_recall(k) for k in (1, TOP_K)}
                for name, result in directions.items()
            },
            "classes": self._compute_class_metrics() if self.data.has_classes else [],
        }

    def iter_predictions(self) -> Iterator[PredictionRow]:
        """Yield a row for every listed image, those that were not evaluated last."""
        result = self.image_to_text
        for row, path in enumerate(self.data.paths):
            yield PredictionRow(
                file=path,
                expected="|".join(self.data.texts[row]),
                predicted=self.names[result.top_indices[row, 0]],
                score=float(result.top_score[row]),
                correct=bool(result.is_correct[row, 0]),
                confident=self.confident[row],
            )
        for path in self.excluded_paths or []:
            yield PredictionRow(path, error="The image is an example of the collection")
        for failure in self.data.failures:
            yield PredictionRow(failure.path, error=failure.reason)

    def _compute_class_metrics(self) -> list[dict[str, Any]]:
        counts = self.compute_confusion_matrix()
        rows = zip(self.names, counts.diagonal(), counts.sum(1), counts.sum(0), strict=True)
        return [
            {
                "label": label,
                "images": int(true_count),
                "precision": _compute_ratio(correct_count, predicted_count),
                "recall": _compute_ratio(correct_count, true_count),
                "f1": _compute_ratio(2 * correct_count, true_count + predicted_count),
            }
            for label, correct_count, true_count, predicted_count in rows
        ]


def _get_true_indices(data: EmbeddedDataset, names: list[str]) -> list[list[int]]:
    indices_by_name = {name: index for index, name in enumerate(names)}
    return [[indices_by_name[text] for text in texts] for texts in data.texts]


def _invert_indices(texts_by_image: list[list[int]], text_count: int) -> list[list[int]]:
    images_by_text: list[list[int]] = [[] for _ in range(text_count)]
    for image, texts in enumerate(texts_by_image):
        for text in texts:
            images_by_text[text].append(image)
    return images_by_text


def _check_classes_overlap(data: EmbeddedDataset, labels: list[str]) -> None:
    if set(labels).isdisjoint(texts := data.get_distinct_texts()):
        raise ClipserveError(
            f"None of the data's classes, such as {texts[0][:100]!r}, is a label of the "
            f"collection, such as {labels[0]!r}. Name its directories after the labels."
        )


def _score_without_true_class(data: EmbeddedDataset, classifier: FewShotScorer) -> list[bool]:
    """Return whether each image is still `confident` when its classes are not candidates."""
    rows_by_classes = defaultdict(list)
    for row, classes in enumerate(data.texts):
        rows_by_classes[classes].append(row)
    confident = []
    for classes, rows in rows_by_classes.items():
        if other_labels := [label for label in classifier.labels if label not in classes]:
            scorer = classifier.restrict_labels(other_labels)
            for batch in batched(rows):
                confident += scorer.score(*data.get_scoring_inputs(batch)).confident.tolist()
    return confident


def _compute_ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
