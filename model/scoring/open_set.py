"""Open-set scoring: whether a label applies at all, for `confident` and a tag's `present`."""

from typing import NamedTuple

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from model.artifact.config import ModelConfig
from model.artifact.loading import EXAMPLES_FILE, ModelArtifact, make_corrupt_file_error
from model.scoring.background import BackgroundVocabulary
from model.scoring.few_shot.novelty import NoveltyDetector
from model.scoring.input_distribution import InputDistribution
from model.utils.numerics import Floats, Vectors


class OpenSetDetectors(NamedTuple):
    """What a model stores about its training images, to reject unrelated ones."""

    novelty: NoveltyDetector | None = None  # after training on classes
    input_distribution: InputDistribution | None = None  # after training from scratch on photos

    def to_bytes(self) -> bytes | None:
        parts = [detector.to_tensors() for detector in self if detector]
        tensors = {name: tensor for part in parts for name, tensor in part.items()}
        return save(tensors) if tensors else None


def read_detectors(artifact: ModelArtifact) -> OpenSetDetectors:
    config, path = artifact.config, artifact.path / EXAMPLES_FILE
    novelty = input_distribution = None
    try:
        if config.calibration.examples:
            novelty = NoveltyDetector.from_tensors(load_file(path), len(config.labels), config.dim)
        if config.calibration.input_distribution:
            input_distribution = InputDistribution.from_tensors(load_file(path))
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise make_corrupt_file_error(path, error) from error
    return OpenSetDetectors(novelty, input_distribution)


class OpenSetScorer:
    """Refines the logits of the model's cosine threshold, for each label by its kind.

    A class that the model was trained on must also pass `novelty`. Any other label is scored
    against the background vocabulary, if the model has one.
    """

    def __init__(
        self,
        config: ModelConfig,
        labels: list[str],
        prompt_embeddings: Vectors,
        template: str | None,
        background: BackgroundVocabulary | None,
        novelty: NoveltyDetector | None,
    ) -> None:
        classes = {label: index for index, label in enumerate(config.labels) if novelty}
        self._trained_columns = [column for column, label in enumerate(labels) if label in classes]
        self._trained_classes = [classes[labels[column]] for column in self._trained_columns]
        self._other_columns = [
            column for column, label in enumerate(labels) if label not in classes
        ]
        self._novelty, self._score_zero_shot = novelty, None
        if background and self._other_columns:
            # In a custom template such as "a statue of a {}", the label is not the subject.
            is_subject = template in (None, "{}", config.template)
            subjects = [labels[column] if is_subject else "" for column in self._other_columns]
            self._score_zero_shot = background.create_presence_scorer(
                prompt_embeddings[self._other_columns], subjects
            )

    def __call__(self, images: Vectors, logits: Floats) -> Floats:
        """Update in place the [images, labels] `logits` of the cosine threshold."""
        if self._novelty and self._trained_columns:
            max_logits = self._novelty.compute_logits(images)[:, self._trained_classes]
            logits[:, self._trained_columns] = logits[:, self._trained_columns].clip(max=max_logits)
        if self._score_zero_shot:
            logits[:, self._other_columns] = self._score_zero_shot(images)
        return logits
