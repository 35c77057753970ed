"""A collection's accuracy, suspected mislabels and outliers, by leave-one-out cross-validation.

The field names of `LabelMetrics`, `SuspectedMislabel` and `Outlier` are keys of the JSON response.
`fit` is the probability that an image is in a label's distribution, regardless of the other labels.
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from model.scoring.few_shot.classifier import FewShotClassifier
from model.utils.numerics import sigmoid
from service.gallery.domain.items import Item

# Of ordinary examples, about 7% have a leave-one-out `fit` under 0.5, and 1 to 2% under this.
MAX_OUTLIER_FIT = 0.05


@dataclass(frozen=True)
class LabelMetrics:
    label: str
    count: int
    accuracy: float | None
    confused_with: str | None


class SuspectedMislabel(NamedTuple):
    item: Item
    suggested: str
    probability: float  # of the suggested label
    label_probability: float  # of the item's current label


class Outlier(NamedTuple):
    item: Item
    fit: float  # the highest over all labels


class CrossValidationReport(NamedTuple):
    accuracy: float | None
    labels: list[LabelMetrics]
    mislabels: list[SuspectedMislabel]  # by ascending `label_probability`
    outliers: list[Outlier]  # by ascending `fit`


def build_report(classifier: FewShotClassifier, items: list[Item]) -> CrossValidationReport:
    """A label's only example cannot be left out, so no accuracy or list includes it."""
    labels, mislabels, outliers = classifier.labels, [], []
    confusion = {label: Counter[str]() for label in labels}
    for rows, log_probabilities, in_distribution_logits in classifier.cross_validate():
        fits = sigmoid(in_distribution_logits.max(1)).tolist()
        for row, probabilities, fit in zip(rows, np.exp(log_probabilities), fits, strict=True):
            true_class, predicted_class = classifier.classes[row], probabilities.argmax()
            confusion[labels[true_class]][labels[predicted_class]] += 1
            if predicted_class != true_class:
                pair = probabilities[[predicted_class, true_class]].tolist()
                mislabels.append(SuspectedMislabel(items[row], labels[predicted_class], *pair))
            if fit < MAX_OUTLIER_FIT:
                outliers.append(Outlier(items[row], fit))
    validated_count = sum(predictions.total() for predictions in confusion.values())
    counts = zip(labels, classifier.counts.tolist(), strict=True)
    return CrossValidationReport(
        1 - len(mislabels) / validated_count if validated_count else None,
        [_compute_label_metrics(label, count, confusion[label]) for label, count in counts],
        sorted(mislabels, key=lambda mislabel: mislabel.label_probability),
        sorted(outliers, key=lambda outlier: outlier.fit),
    )


def _compute_label_metrics(label: str, count: int, predictions: Counter[str]) -> LabelMetrics:
    accuracy = predictions[label] / predictions.total() if predictions else None
    confused_with = next((other for other, _ in predictions.most_common() if other != label), None)
    return LabelMetrics(label, count, accuracy, confused_with)
