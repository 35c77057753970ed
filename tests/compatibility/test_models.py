from functools import cache

import numpy as np
import pytest

from model.artifact.samples import read_samples
from model.images.decode import open_image
from model.runtime import find_model, load_model
from tests.compatibility import FORMAT_2, FORMAT_3, read_expected_values

each_model = pytest.mark.parametrize("name", ["trained", "tuned", "ink"])
each_engine = pytest.mark.parametrize("engine", ["torch", "openvino"])


@cache
def read_expected_arrays(released):
    with np.load(released / "answers.npz") as archive:
        return dict(archive)


@each_model
def test_the_fingerprint_is_unchanged(released, name):
    """A new fingerprint would make every gallery embed its items again."""
    assert (
        find_model(released / name).fingerprint
        == read_expected_values(released)["fingerprints"][name]
    )


@each_model
def test_the_preprocessing_is_unchanged(released, name):
    """Different pixels need a new fingerprint: add a config field whose default keeps these."""
    model, expected = load_model(released / name, "cpu", "torch"), read_expected_arrays(released)
    files = [array.tobytes() for key, array in expected.items() if key.startswith("file")]
    pixels = np.stack([model.preprocess_image(open_image(file)) for file in files])
    np.testing.assert_allclose(pixels.astype(int), expected[f"{name} pixels"], atol=2)


@each_model
@each_engine
def test_the_vectors_are_unchanged(released, name, engine):
    model = load_model(released / name, "cpu", engine, precision="fp32")
    expected = read_expected_arrays(released)
    images = model.encode_images(expected[f"{name} pixels"])
    np.testing.assert_allclose(images, expected[f"{name} images"], atol=1e-4)
    texts, _ = model.encode_texts(read_expected_values(released)["texts"])
    np.testing.assert_allclose(texts, expected[f"{name} texts"], atol=1e-4)


@each_engine
@pytest.mark.parametrize("released", [FORMAT_2, FORMAT_3], ids=["format_2", "format_3"])
def test_the_line_tower_is_unchanged(released, engine):
    model = load_model(released / "ink", "cpu", engine, precision="fp32")
    expected = read_expected_arrays(released)
    timesteps = model.engine.encode_line(expected["strips"])
    np.testing.assert_allclose(timesteps, expected["places"], atol=1e-4)


def test_labels_and_samples_are_kept(released):
    assert find_model(released / "tuned").config.labels == ("blue", "green", "red")
    samples = read_samples(released / "ink")
    assert sorted(sample.label for sample in samples) == list("0123456789")
    assert {open_image(sample.thumbnail).size for sample in samples} == {(28, 28)}
