import numpy as np
import torch

from model.training.mining import MAX_LOSS, HardExampleMiner


def measure_frequencies(miner):
    return np.bincount(miner.sample_rows(20_000, np.random.default_rng(0)), minlength=4) / 20_000


def test_hard_images_are_sampled_and_outliers_are_clamped():
    miner = HardExampleMiner(4, torch.device("cpu"))
    np.testing.assert_allclose(measure_frequencies(miner), 0.25, atol=0.01)
    for _ in range(12):
        miner.record_losses(torch.arange(4), torch.tensor([0, MAX_LOSS, 1e6, torch.nan]))
    np.testing.assert_allclose(measure_frequencies(miner), [0, 1 / 3, 1 / 3, 1 / 3], atol=0.01)


def test_an_image_sampled_twice_keeps_its_higher_loss():
    once, twice = (HardExampleMiner(2, torch.device("cpu")) for _ in range(2))
    once.record_losses(torch.tensor([1]), torch.tensor([0.08]))
    twice.record_losses(torch.tensor([1, 1, 1]), torch.tensor([0, 0.08, 0.01]))
    assert twice.losses.tolist() == once.losses.tolist()
    assert twice.losses[1] > twice.losses[0]
