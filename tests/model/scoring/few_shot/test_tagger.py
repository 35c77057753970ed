import numpy as np

from model.artifact.config import Calibration
from model.scoring.few_shot.tagger import FewShotTagger
from model.scoring.labels import LabelSet
from model.utils.numerics import normalize_vectors
from tests.model.scoring.few_shot.clusters import CENTRES, DIM, sample_clusters


def make_uninformative_labels(count):
    return LabelSet(
        list("abc")[:count], CENTRES[9:][:count], Calibration(scale=10, min_similarity=0.6)
    )


def sample_tagged_images(count, seed):
    """Each embedding is the sum of a background and any subset of three objects."""
    rng = np.random.default_rng(seed)
    has_tag = rng.random((count, 3)) < [0.4, 0.4, 0.1]
    noise = 0.4 * rng.normal(size=(count, DIM)) / DIM**0.5
    return normalize_vectors(has_tag @ CENTRES[:3] + CENTRES[8] + noise), has_tag


def test_tags_are_learned_independently():
    vectors, has_tag = sample_tagged_images(300, seed=1)
    present = (
        FewShotTagger(
            make_uninformative_labels(3), *sample_tagged_images(80, seed=0), None
        ).compute_presence_logits(vectors)
        >= 0
    )
    assert (present == has_tag).mean(0).min() > 0.95


def test_positive_examples_alone_tag_similar_images():
    for count in (1, 10):
        has_tag = np.ones((count, 1), bool)
        tagger = FewShotTagger(
            make_uninformative_labels(1),
            sample_clusters([count], seed=0, noise=0.5)[0],
            has_tag,
            None,
        )
        vectors, classes = sample_clusters([50] * 3, seed=1, noise=0.5)
        assert (
            (tagger.compute_presence_logits(vectors)[:, 0] >= 0) == (classes == 0)
        ).mean() > 0.95


def test_an_unrelated_image_gets_no_tag_that_most_examples_have():
    vectors, classes = sample_clusters([8, 2], seed=0)
    tagger = FewShotTagger(make_uninformative_labels(2), vectors, classes[:, None] == [0, 1], None)
    assert (tagger.compute_presence_logits(CENTRES[4:8]) < 0).all()


def test_duplicate_of_an_example_gets_its_tags():
    vectors, has_tag = sample_tagged_images(400, seed=0)
    has_tag[0] ^= True
    logits = FewShotTagger(
        make_uninformative_labels(3), vectors, has_tag, None
    ).compute_presence_logits(vectors[:1])
    assert (logits[0] >= 0).tolist() == has_tag[0].tolist()
