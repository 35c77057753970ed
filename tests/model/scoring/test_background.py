import numpy as np
import pytest

from model.scoring import vocabulary
from model.scoring.background import BackgroundVocabulary
from model.utils.numerics import normalize_vectors

DIM = 512
RNG = np.random.default_rng(0)
COMMON, *DIRECTIONS = normalize_vectors(RNG.normal(size=(1 + len(vocabulary.TEXTS) + 2, DIM)))
TEXT_DIRECTIONS = dict(zip([*vocabulary.TEXTS, "kite", "broad"], DIRECTIONS, strict=True))


def embed(*texts, common=1.5):
    """As in a real model, all embeddings have a common component that carries no information."""
    return normalize_vectors(np.array([TEXT_DIRECTIONS[text] for text in texts]) + common * COMMON)


BACKGROUND = BackgroundVocabulary(embed(*vocabulary.TEXTS), logit_scale=100)


def is_present(word, prompt, images):
    return (BACKGROUND.create_presence_scorer(embed(prompt), [word])(images)[:, 0] >= 0).tolist()


@pytest.mark.parametrize("common", [-1, 0, 2])
def test_common_component_does_not_change_presence(common):
    images = embed("kite", "a photo of a dog.", common=common)
    assert is_present("kite", "kite", images) == [True, False]


def test_hypernym_is_present_with_any_hyponym():
    images = embed("a photo of a dog.", "a photo of a car.")
    assert is_present("Animal", "broad", images) == [True, False]
    assert is_present("vehicle", "broad", images) == [False, True]


def test_a_person_is_present_in_a_scene_with_people():
    images = embed("a man riding a bicycle", "a parked bicycle")
    assert is_present("person", "broad", images) == [True, False]


def test_class_description_is_its_nearest_text():
    descriptions = BACKGROUND.describe_classes(embed("a cake", "kite", common=0), embed("kite"))
    assert np.vecdot(descriptions, [TEXT_DIRECTIONS["a cake"], TEXT_DIRECTIONS["kite"]]).min() > 0.9


def test_the_vocabulary_is_short_and_consistent():
    assert len(set(vocabulary.TEXTS)) == len(vocabulary.TEXTS) < 256
    assert set().union(*vocabulary.HYPONYMS.values()) <= set(vocabulary.NOUNS)
