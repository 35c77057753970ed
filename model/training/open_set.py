"""Fits the detectors with which a model trained on custom data rejects unrelated images."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from model.artifact.config import Calibration, ModelConfig
from model.artifact.tokenizer import Tokenizer
from model.network.clip import Clip
from model.scoring import vocabulary
from model.scoring.background import BackgroundVocabulary
from model.scoring.few_shot.neighbours import group_rows_by_class, sample_stratified
from model.scoring.few_shot.novelty import NoveltyDetector, fit_novelty_detector
from model.scoring.input_distribution import extract_pixel_features, fit_input_distribution
from model.scoring.open_set import OpenSetDetectors
from model.training.custom.source import CustomBatchSource
from model.training.finetune import FrozenTowerHeads
from model.training.validation import Similarities, compute_image_embeddings
from model.utils.batches import encode_in_batches
from model.utils.numerics import Indices, Vectors

MAX_EXAMPLES = 2048  # besides the validation images
MIN_EXAMPLES_PER_CLASS = 5
MAX_VALIDATION_SIZE = 1024


class ExampleRows(NamedTuple):
    rows: Indices  # of the dataset
    classes: Indices  # all 0 for captioned data
    is_validation: NDArray[np.bool_]


def fit_open_set_detectors(
    network: Clip,
    tokenizer: Tokenizer,
    source: CustomBatchSource,
    config: ModelConfig,
    calibration: Calibration,
    validation: Similarities,
) -> tuple[Calibration, bytes | None]:
    """Return the updated `calibration`, and the content of examples.safetensors, if any."""
    examples, novelty, input_distribution = _sample_examples(source), None, None
    if source.labels:
        novelty = _fit_class_novelty(network, tokenizer, source, config, examples)
        calibration = _lower_threshold_for_novelty(calibration, validation)
    if config.needs_input_distribution:
        features = encode_in_batches(
            lambda rows: extract_pixel_features(source.data.load_pixels(rows)), examples.rows
        )
        input_distribution = fit_input_distribution(features, examples.classes)
        calibration = calibration.model_copy(update={"input_distribution": True})
    return calibration, OpenSetDetectors(novelty, input_distribution).to_bytes()


@torch.no_grad()
def _fit_class_novelty(
    network: Clip,
    tokenizer: Tokenizer,
    source: CustomBatchSource,
    config: ModelConfig,
    examples: ExampleRows,
) -> NoveltyDetector:
    rows, classes, is_validation = examples
    prompts, device = config.format_prompts(config.labels, None), network.logit_scale.device
    if isinstance(network, FrozenTowerHeads):
        # Training has not changed the frozen model's embeddings, so any of them can validate.
        novelty = fit_novelty_detector(
            source.load_images(rows),
            classes,
            sample_stratified(classes, MAX_VALIDATION_SIZE),
            network.frozen_model.background,
            network.frozen_model.encode_prompts(prompts),
        )
        head = network.image_head(torch.eye(config.dim, device=device))
        return replace(novelty, inverse_head=np.linalg.inv(head.cpu().numpy()))

    def encode_texts(texts: list[str]) -> Vectors:
        ids = torch.from_numpy(tokenizer(texts).ids)
        return network.encode_text(ids.to(device)).cpu().numpy()

    background = None
    if config.is_pretrained:
        background_embeddings = encode_in_batches(encode_texts, vocabulary.TEXTS)
        background = BackgroundVocabulary(background_embeddings, config.calibration.scale)
    # Training clusters each class's images, so only validation images score as new ones will.
    sample = sample_stratified(classes[is_validation], MAX_VALIDATION_SIZE)
    return fit_novelty_detector(
        encode_in_batches(
            lambda batch: compute_image_embeddings(network, source.load_images(batch)), rows
        ),
        classes,
        np.flatnonzero(is_validation)[sample],
        background,
        encode_in_batches(encode_texts, prompts),
        is_trained_on_classes=True,
    )


def _lower_threshold_for_novelty(calibration: Calibration, validation: Similarities) -> Calibration:
    """The novelty detector rejects other images, so `min_similarity` can accept all true ones."""
    best = validation.values.max(1)
    threshold = min(calibration.min_similarity, round(float(best.mean() - 3 * best.std()), 4))
    return calibration.model_copy(update={"min_similarity": threshold, "examples": True})


def _sample_examples(source: CustomBatchSource) -> ExampleRows:
    """Select the validation rows and an equal number of rows of each class, if readable."""
    data = source.data
    if data.labels:
        class_indices = {label: index for index, label in enumerate(data.labels)}
        rows, classes = np.array(
            [(row, class_indices[text]) for row, texts in enumerate(data.texts) for text in texts]
        ).T
    else:
        rows, classes = np.arange(len(data.texts)), np.zeros(len(data.texts), np.intp)
    is_validation, groups = np.isin(rows, data.validation_rows), group_rows_by_class(classes)
    selected = is_validation.copy()
    max_per_class = max(MIN_EXAMPLES_PER_CLASS, MAX_EXAMPLES // len(groups))
    for group in groups:
        selected[group[sample_stratified(classes[group], max_per_class)]] = True
    selected[selected] = source.get_readable_mask(rows[selected])
    for group in groups:
        # A class with no readable image still needs a row, which loads as zeros.
        selected[group[0]] |= not selected[group].any()
    return ExampleRows(rows[selected], classes[selected], is_validation[selected])
