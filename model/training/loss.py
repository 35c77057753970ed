"""The training objective."""

import torch
from torch import Tensor
from torch.nn import functional as F

from model.training.source import Appearance

_MASKED_LOGIT = -1e4  # -inf would give NaN gradients in a fully masked row
SIGMOID_THRESHOLD = 0.35
PIXEL_SIMILARITY_SCALE = 16.0
LABEL_WEIGHT = 25.0  # keeps the noisy attribute captions from outweighing the labels


def compute_contrastive_loss(logits: Tensor, matches: Tensor) -> Tensor:
    """Symmetric InfoNCE over [images, captions] in which every match is a positive.

    Each positive competes with the negatives of its row and of its column, never with another
    positive. With one match per row and column, this is the usual pair of cross-entropies.
    """
    negatives = logits.masked_fill(matches, _MASKED_LOGIT)
    to_captions = F.softplus(negatives.logsumexp(1, keepdim=True) - logits)
    to_images = F.softplus(negatives.logsumexp(0, keepdim=True) - logits)
    return ((to_captions + to_images) * matches).sum() / (2 * matches.sum().clamp(min=1))


def compute_sigmoid_loss(similarity: Tensor, scale: Tensor, matches: Tensor) -> Tensor:
    """Binary cross-entropy per pair. InfoNCE only ranks, so it cannot reject every caption."""
    return compute_pair_losses(similarity, scale, matches).sum() / matches.sum().clamp(min=1)


def compute_pair_losses(similarity: Tensor, scale: Tensor, matches: Tensor) -> Tensor:
    logits = scale * (similarity - SIGMOID_THRESHOLD)
    return F.binary_cross_entropy_with_logits(logits, matches.float(), reduction="none")


def compute_label_losses(
    images: Tensor, texts: Tensor, scale: Tensor, matches: Tensor, columns: Tensor
) -> Tensor:
    """Return each image's mean sigmoid loss over the captions in `columns`."""
    return compute_pair_losses(images @ texts[columns].T, scale, matches[:, columns]).mean(1)


def compute_pixel_similarity_loss(images: Tensor, appearance: Appearance) -> Tensor:
    """KL divergence of embedding neighbourhoods from same-class pixel-level neighbourhoods."""
    diagonal = torch.eye(len(images), dtype=torch.bool, device=images.device)
    negative_mask = (appearance.classes[:, None] != appearance.classes) | diagonal

    def compute_affinity(vectors: Tensor, mask: Tensor) -> Tensor:
        return (PIXEL_SIMILARITY_SCALE * vectors @ vectors.T).masked_fill(mask, _MASKED_LOGIT)

    target = compute_affinity(appearance.descriptors, negative_mask).softmax(1) * ~negative_mask
    return F.kl_div(
        compute_affinity(images, diagonal).log_softmax(1), target, reduction="batchmean"
    )


def compute_total_loss(
    images: Tensor,
    texts: Tensor,
    scale: Tensor,
    matches: Tensor,
    appearance: Appearance | None,
    fit_weight: float,
) -> Tensor:
    similarity = images @ texts.T
    loss = compute_contrastive_loss(scale * similarity, matches)
    if fit_weight:
        loss = loss + fit_weight * compute_sigmoid_loss(similarity, scale, matches)
    return loss if appearance is None else loss + compute_pixel_similarity_loss(images, appearance)
