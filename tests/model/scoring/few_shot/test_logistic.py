import numpy as np
import pytest

from model.scoring.few_shot.logistic import fit_nonnegative, fit_softmax


def sample_features_and_targets(weights):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(4000, 3, len(weights)))
    return features, (features @ weights + rng.gumbel(size=(4000, 3))).argmax(1)


def test_true_weights_are_recovered_from_a_distant_prior():
    weights = fit_softmax(*sample_features_and_targets([2.0, -1.0]), (-30, 30), (100, 100))
    assert weights == pytest.approx([2, -1], abs=0.1)


def test_negative_weight_is_set_to_zero():
    first, second = fit_nonnegative(*sample_features_and_targets([2.0, -1.0]), (0, 0), (10, 10))
    assert first > 1 and second == 0


def test_no_examples_return_the_prior_mean():
    assert fit_softmax(np.empty((0, 3, 2)), np.empty(0, int), (4, 1), (1, 1)).tolist() == [4, 1]
