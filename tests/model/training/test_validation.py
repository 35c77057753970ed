import numpy as np
import pytest

from model.training.validation import Similarities, calibrate, compute_accuracy, compute_mean_recall


def test_calibration_recovers_the_generating_scale():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 0.1, (5000, 10)).astype(np.float32)
    truth = (20 * values + rng.gumbel(size=values.shape)).argmax(1)
    calibration = calibrate(Similarities(values, truth[:, None] == np.arange(10)), 1)
    assert calibration.scale == pytest.approx(20, rel=0.1)


def test_the_threshold_separates_matches_from_non_matches():
    matches = np.eye(11, 10, dtype=bool)  # the last image has no match
    similarities = Similarities(np.where(matches, 0.6, 0.2).astype(np.float32), matches)
    assert calibrate(similarities, 1).min_similarity == pytest.approx(0.4, abs=0.01)
    assert compute_accuracy(similarities) == 1


def test_mean_recall_weighs_classes_equally_and_ignores_those_with_no_image():
    matches = np.array([0, 0, 0, 0, 1])[:, None] == np.arange(3)
    always_the_majority = Similarities(np.tile(np.float32([1, 0, 0]), (5, 1)), matches)
    assert compute_accuracy(always_the_majority) == 0.8
    assert compute_mean_recall(always_the_majority) == 0.5
