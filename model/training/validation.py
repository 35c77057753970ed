"""Scoring a network on the validation set, and calibrating its predictions there."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from model.artifact.config import Calibration
from model.artifact.tokenizer import Tokenizer
from model.images.preprocessing import Pixels
from model.network.clip import Clip
from model.training.precision import Precision
from model.training.source import ValidationSet
from model.utils.numerics import Vectors

TEXT_BATCH_SIZE = 256
NEGATIVE_COUNT = 9  # with the positive, the ten labels of a typical request


class Similarities(NamedTuple):
    values: Vectors  # [images, captions]
    matches: NDArray[np.bool_]


@torch.no_grad()
def compute_similarities(
    network: Clip, tokenizer: Tokenizer, data: ValidationSet, precision: Precision
) -> Similarities:
    network.eval()
    token_ids = torch.from_numpy(tokenizer(data.captions).ids).to(precision.device)
    with precision.autocast():
        images = [network.encode_image(batch.to(precision.device)) for batch in data.iter_images()]
        texts = [network.encode_text(batch) for batch in token_ids.split(TEXT_BATCH_SIZE)]
    return Similarities((torch.cat(images) @ torch.cat(texts).T).cpu().numpy(), data.matches)


@torch.no_grad()
def compute_image_embeddings(network: Clip, pixels: Pixels) -> Vectors:
    images = torch.from_numpy(pixels).to(network.logit_scale.device)
    return network.encode_image(images).cpu().numpy()


def compute_accuracy(similarities: Similarities) -> float:
    """Return the top-1 accuracy over the images that match at least one caption."""
    return float(_get_correct_mask(similarities)[similarities.matches.any(1)].mean())


def compute_mean_recall(similarities: Similarities) -> float:
    """Return the balanced accuracy: the mean recall of the classes that have validation images."""
    correct_counts, totals = count_correct_by_class(similarities)
    return float((correct_counts[totals > 0] / totals[totals > 0]).mean())


def count_correct_by_class(
    similarities: Similarities,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each class's number of correctly classified images, and its number of images."""
    return similarities.matches[_get_correct_mask(similarities)].sum(0), similarities.matches.sum(0)


def calibrate(similarities: Similarities, max_confident_fraction: float) -> Calibration:
    """Fit the softmax scale, and the threshold between positives and the hardest negatives."""
    values, matches = similarities
    has_match = matches.any(1)
    positives = np.where(matches, values, -1).max(1)[has_match]
    sort_keys = np.random.default_rng(0).random(values.shape, np.float32) + matches
    negative_columns = sort_keys.argsort(1)[:, :NEGATIVE_COUNT]
    negatives = np.take_along_axis(np.where(matches, -1, values), negative_columns, 1).max(1)
    threshold = _fit_threshold(positives, negatives)
    if max_confident_fraction < 1:
        threshold = max(threshold, float(np.quantile(positives, 1 - max_confident_fraction)))
    scale = _fit_scale(torch.from_numpy(values[has_match]), torch.from_numpy(matches[has_match]))
    return Calibration(scale=round(scale, 2), min_similarity=round(threshold, 4))


def _get_correct_mask(similarities: Similarities) -> NDArray[np.bool_]:
    values, matches = similarities
    return np.asarray(matches[np.arange(len(values)), values.argmax(1)])


def _fit_threshold(positives: Vectors, negatives: Vectors) -> float:
    """Return the threshold with the best balanced accuracy, or the median of those that tie."""
    candidates = np.linspace(-1, 1, 4001)
    false_negative_rate = np.searchsorted(np.sort(positives), candidates) / len(positives)
    true_negative_rate = np.searchsorted(np.sort(negatives), candidates) / len(negatives)
    gain = true_negative_rate - false_negative_rate
    return float(np.median(candidates[gain == gain.max()]))


def _fit_scale(values: torch.Tensor, matches: torch.Tensor) -> float:
    """Return the logit scale that maximizes the likelihood of the matching captions.

    Label smoothing of 1/(n+1) keeps a small set with no errors from giving an infinite scale.
    """
    smoothing = 1 / (len(values) + 1)

    def compute_cross_entropy(scale: float) -> float:
        log_probabilities = (scale * values).log_softmax(1)
        log_likelihood = log_probabilities.masked_fill(~matches, -torch.inf).logsumexp(1).mean()
        return -float((1 - smoothing) * log_likelihood + smoothing * log_probabilities.mean())

    return float(min(np.geomspace(1, 200, 80).tolist(), key=compute_cross_entropy))
