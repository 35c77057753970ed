import numpy as np
import pytest

from model.scoring.few_shot.neighbours import NearestExampleIndex
from model.utils.numerics import normalize_vectors
from tests.model.scoring.few_shot.clusters import (
    CENTRES,
    compute_accuracy,
    fit_classifier,
    sample_clusters,
)


def compute_one_shot_accuracy(prompts):
    test = sample_clusters([50] * 6, seed=99, noise=1.8)
    classifiers = [
        fit_classifier(*sample_clusters([1] * 6, seed, noise=1.8), prompts) for seed in range(50)
    ]
    return np.mean([compute_accuracy(classifier, *test) for classifier in classifiers])


def test_informative_prompts_raise_accuracy_and_random_ones_do_not_lower_it():
    baseline = compute_one_shot_accuracy(None)
    assert compute_one_shot_accuracy(CENTRES[:6]) > baseline + 0.2
    assert compute_one_shot_accuracy(CENTRES[6:]) > baseline - 0.02
    assert compute_one_shot_accuracy(np.roll(CENTRES[:6], 1, 0)) > baseline - 0.02


def test_class_with_uninformative_prompt_is_not_absorbed_by_a_similar_class():
    def sample_similar_classes(count, seed):
        vectors, classes = sample_clusters([count] * 6, seed)
        vectors[classes == 5] += CENTRES[0]
        return normalize_vectors(vectors), classes

    vectors, classes = sample_similar_classes(50, seed=1)
    classifier = fit_classifier(*sample_similar_classes(1, seed=0), CENTRES[[0, 1, 2, 3, 4, 11]])
    assert classifier.weights[-1] > 0.5
    assert compute_accuracy(classifier, vectors[classes == 5], 5) > 0.9


@pytest.mark.parametrize("noise", [2.0, 3.0])
def test_probabilities_are_calibrated(noise):
    classifier, test = (
        fit_classifier(*sample_clusters([40] * 6, 0, noise)),
        sample_clusters([300] * 6, 1, noise),
    )
    mean_probability = classifier.score(test[0]).probability.max(1).mean()
    assert mean_probability == pytest.approx(compute_accuracy(classifier, *test), abs=0.04)


@pytest.mark.parametrize("counts", [[1], [20], [1, 1, 1], [20, 20, 20], [1, 3, 200]])
def test_only_known_classes_are_confident(counts):
    classifier = fit_classifier(*sample_clusters(counts, seed=0, noise=0.5))
    vectors, classes = sample_clusters([100] * 12, seed=1, noise=0.5)
    confident, is_known = classifier.score(vectors).confident, classes < len(counts)
    assert confident[is_known].mean() > 0.93
    assert confident[~is_known].mean() < 0.01
    assert compute_accuracy(classifier, vectors[is_known], classes[is_known]) > 0.99


def test_mislabelled_examples_do_not_lower_thresholds():
    vectors, classes = sample_clusters([20] * 3, seed=0)
    classes[::7] = (classes[::7] + 1) % 3
    near_misses = normalize_vectors(sample_clusters([200], seed=1)[0] + CENTRES[7])
    assert fit_classifier(vectors, classes).score(near_misses).confident.mean() < 0.05


def test_duplicates_are_detected_despite_bf16_norm_error():
    vectors, classes = sample_clusters([1, 5], seed=0)
    scores = fit_classifier(0.996 * vectors, classes).score(0.996 * vectors)
    assert scores.probability.max(1).tolist() == [1] * 6 and scores.confident.all()


def test_duplicate_examples_do_not_raise_thresholds():
    vectors, classes = sample_clusters([10, 10], seed=0)
    classifier = fit_classifier(np.tile(vectors, (3, 1)), np.tile(classes, 3))
    assert classifier.score(sample_clusters([100, 100], seed=1)[0]).confident.mean() > 0.9


@pytest.mark.parametrize("classes", [[0, 0], [0, 1], [0, 0, 1, 1]])
def test_identical_examples_give_valid_probabilities(classes):
    classifier = fit_classifier(np.tile(CENTRES[0], (len(classes), 1)), np.array(classes))
    scores = classifier.score(CENTRES[:2])
    assert scores.probability.sum(1) == pytest.approx([1, 1])
    assert scores.confident.tolist() == [True, False]


def test_duplicate_of_an_example_gets_its_label():
    vectors, classes = sample_clusters([500, 500], seed=0)
    classes[0] = 1
    assert fit_classifier(vectors, classes).score(vectors[:2]).probability.argmax(1).tolist() == [
        1,
        0,
    ]


def test_linearly_inseparable_classes_are_learned():
    def sample_nonlinear_classes(seed):
        vectors, centres = sample_clusters([30] * 6, seed)
        return vectors * np.float32([1, -1] * 90)[:, None], centres % 2

    assert (
        compute_accuracy(fit_classifier(*sample_nonlinear_classes(0)), *sample_nonlinear_classes(1))
        > 0.95
    )


def test_cross_validation_skips_singleton_class_and_detects_mislabel():
    vectors, classes = sample_clusters([150, 150, 1], seed=0)
    classes[200] = 0
    rows, log_probabilities, _ = map(
        np.concatenate, zip(*fit_classifier(vectors, classes).cross_validate(), strict=True)
    )
    assert rows.tolist() == list(range(300))
    assert np.flatnonzero(log_probabilities.argmax(1) != classes[rows]).tolist() == [200]


def test_index_retains_newest_examples_of_each_class_past_max_examples():
    vectors, classes = sample_clusters([100, 5], seed=0)
    np.testing.assert_allclose(
        NearestExampleIndex(vectors, classes, 60).vectors, vectors[70:], atol=1e-6
    )


@pytest.mark.parametrize("count", [2, 5, 20])
def test_outlier_does_not_lower_thresholds(count):
    # As in a real model, a common component makes all classes similar.
    def sample_with_common_component(counts, seed):
        vectors, classes = sample_clusters(counts, seed, noise=0.4)
        return normalize_vectors(vectors + 1.5 * CENTRES[11]), classes

    vectors, classes = sample_with_common_component([count] * 3, seed=0)
    outlier = normalize_vectors(CENTRES[10] + 0.1 * CENTRES[0] + 0.4 * CENTRES[11])
    classifier = fit_classifier(np.vstack([vectors, outlier]), np.append(classes, 0))
    images, image_classes = sample_with_common_component([100] * 9, seed=1)
    confident = classifier.score(images).confident
    assert confident[image_classes < 3].mean() > 0.9
    assert confident[image_classes >= 3].mean() < 0.05


def test_max_logits_bound_every_image_except_duplicates_of_examples():
    vectors, classes = sample_clusters([10, 10], seed=0)
    images = np.stack([vectors[0], CENTRES[0]])
    classifier = fit_classifier(vectors, classes)
    assert classifier.score(images).confident.all()
    assert classifier.score(images, max_logits=np.full(2, -9.0)).confident.tolist() == [True, False]
