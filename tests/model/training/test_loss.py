import pytest
import torch
from torch.nn import functional as F

from model.training.loss import (
    compute_contrastive_loss,
    compute_pixel_similarity_loss,
    compute_sigmoid_loss,
)
from model.training.source import Appearance


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def test_distinct_pairs_give_the_standard_clip_loss():
    logits, pairs = 5 * torch.randn(9, 9), torch.arange(9)
    expected = (F.cross_entropy(logits, pairs) + F.cross_entropy(logits.T, pairs)) / 2
    torch.testing.assert_close(
        compute_contrastive_loss(logits, torch.eye(9, dtype=torch.bool)), expected
    )


def test_many_positives_equal_a_reference_loop():
    logits, matches = 5 * torch.randn(7, 5), torch.rand(7, 5) < 0.4
    terms = []
    for image, caption in matches.nonzero():
        for negatives in (logits[image][~matches[image]], logits[:, caption][~matches[:, caption]]):
            terms.append(-torch.cat([logits[image, caption][None], negatives]).log_softmax(0)[0])
    torch.testing.assert_close(compute_contrastive_loss(logits, matches), torch.stack(terms).mean())


def test_a_matching_pair_is_never_pushed_apart():
    logits, matches = torch.randn(12, 6, requires_grad=True), torch.rand(12, 6) < 0.5
    matches[0], matches[1] = True, False
    compute_contrastive_loss(logits, matches).backward()
    assert (logits.grad[matches] <= 0).all()
    assert (logits.grad[~matches] >= 0).all()


def test_an_image_with_no_match_is_pushed_from_every_caption():
    similarity = torch.full((1, 3), 0.6, requires_grad=True)
    compute_sigmoid_loss(
        similarity, torch.tensor(20.0), torch.zeros(1, 3, dtype=torch.bool)
    ).backward()
    assert (similarity.grad > 0).all()


def test_pixel_similarity_loss_is_zero_when_embeddings_equal_descriptors():
    descriptors = F.normalize(torch.rand(20, 8), dim=1)
    appearance = Appearance(descriptors, torch.zeros(20))
    assert compute_pixel_similarity_loss(descriptors, appearance) == pytest.approx(0, abs=1e-5)
    assert compute_pixel_similarity_loss(descriptors[:1].expand(20, 8), appearance) > 0.1
