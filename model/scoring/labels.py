"""Zero-shot scoring of images against labels, for the routes, the commands and the evaluation."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from model.artifact.config import Calibration, ModelConfig
from model.errors import InputError
from model.images.preprocessing import Pixels
from model.utils.numerics import Floats, Vectors, select_per_row, sigmoid

Prediction = dict[str, Any]


class Scores(NamedTuple):
    similarity: Vectors  # [images, labels]
    probability: Floats  # [images, labels], each row summing to 1
    in_distribution_logits: Floats  # [images]: that the top label applies at all; the API's `fit`
    example_ids: Sequence[str | None] = ()  # few-shot only: the example that an image duplicates

    @property
    def confident(self) -> NDArray[np.bool_]:
        return self.in_distribution_logits >= 0


class Scorer(Protocol):
    labels: list[str]

    def score(self, images: Vectors, pixels: Sequence[Pixels] = ()) -> Scores:
        """`pixels` are the preprocessed images. Pass them if `Model.scoring_requires_pixels`."""


class LabelSet:
    """Labels that are defined by their prompts. `Model` creates one."""

    def __init__(
        self,
        labels: list[str],
        prompt_embeddings: Vectors,
        calibration: Calibration,
        refine_logits: Callable[[Vectors, Floats], Floats] | None = None,
        compute_max_logits: Callable[[Sequence[Pixels], Vectors], Floats | None] | None = None,
    ) -> None:
        """A label applies from `calibration.min_similarity` up, unless `refine_logits` is given.

        `compute_max_logits` takes pixels and embeddings, and bounds all the logits of each image.
        """
        self.labels, self.prompt_embeddings = labels, prompt_embeddings
        self._calibration = calibration
        self._refine_logits, self._compute_max_logits = refine_logits, compute_max_logits

    def score(self, images: Vectors, pixels: Sequence[Pixels] = ()) -> Scores:
        similarity = images @ self.prompt_embeddings.T
        # Cosines are bounded, so this softmax needs no subtraction of the maximum.
        probability = np.exp(self._calibration.scale * similarity, dtype=np.float64)
        probability /= probability.sum(1, keepdims=True)
        logits = self._compute_logits(similarity, images, pixels)
        return Scores(similarity, probability, select_per_row(logits, similarity.argmax(1)))

    def compute_presence_logits(self, images: Vectors, pixels: Sequence[Pixels] = ()) -> Floats:
        """Return [images, labels]: the logit that each label applies, independent of the others."""
        return self._compute_logits(images @ self.prompt_embeddings.T, images, pixels)

    def _compute_logits(
        self, similarity: Vectors, images: Vectors, pixels: Sequence[Pixels]
    ) -> Floats:
        margin = similarity.astype(np.float64) - self._calibration.min_similarity
        logits = self._calibration.scale * margin
        if self._refine_logits:
            logits = self._refine_logits(images, logits)
        if self._compute_max_logits and len(pixels):
            max_logits = self._compute_max_logits(pixels, images)
            if max_logits is not None:
                logits = np.minimum(logits, max_logits[:, None])
        return logits


def check_template(template: str | None) -> None:
    if template is not None and (count := template.count("{}")) != 1:
        raise InputError(
            "bad_template",
            f"`template` must contain {{}} exactly once, as in `a photo of a {{}}`, not {count} "
            "times.",
        )


def resolve_labels_and_prompts(
    config: ModelConfig, labels: Sequence[str], template: str | None
) -> tuple[list[str], list[str]]:
    """Return the distinct labels and their prompts. Both arguments default to the config's."""
    check_template(template)
    # A repeated label would split its probability between its copies.
    distinct_labels = list(dict.fromkeys(labels or config.labels))
    if not distinct_labels:
        raise InputError(
            "missing_labels",
            f"The model {config.name} has no labels of its own. Pass `labels` once for each label.",
        )
    return distinct_labels, config.format_prompts(distinct_labels, template)


def format_predictions(
    labels: Sequence[str], scores: Scores, k: int | None = None
) -> list[Prediction]:
    """Return each image's top label, with the best `k` scores or all of them, best first."""
    results = []
    for similarities, probabilities, fit in zip(
        scores.similarity.tolist(),
        scores.probability.tolist(),
        sigmoid(scores.in_distribution_logits).tolist(),
        strict=True,
    ):
        order = sorted(range(len(labels)), key=probabilities.__getitem__, reverse=True)
        ranked = [
            {
                "label": labels[index],
                "probability": probabilities[index],
                "similarity": similarities[index],
            }
            for index in order[:k]
        ]
        results.append(
            {
                "label": ranked[0]["label"],
                "probability": ranked[0]["probability"],
                "confident": fit >= 0.5,
                "fit": fit,
                "scores": ranked,
            }
        )
    for result, example_id in zip(results, scores.example_ids, strict=False):
        result["example"] = example_id
    return results


def format_tags(logits: dict[str, float]) -> list[dict[str, Any]]:
    probabilities = sigmoid(np.array(list(logits.values()))).tolist()
    return [
        {"label": label, "probability": probability, "present": probability >= 0.5}
        for label, probability in zip(logits, probabilities, strict=True)
    ]
