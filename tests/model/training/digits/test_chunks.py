import random
from functools import partial

import numpy as np
import pytest

from model.artifact.config import InkPreprocessing
from model.training import processes
from model.training.digits import camera, chunks
from model.training.digits.chunks import Chunk, MnistSubset
from model.training.digits.lines import texts
from model.training.digits.lines.rendering import render_lines
from tests.digits import load_sample_digits

PREPROCESSING = InkPreprocessing(overview=True)


@pytest.fixture
def mnist():
    return MnistSubset(*load_sample_digits())


def test_the_data_is_the_same_on_any_number_of_cores(mnist, monkeypatch):
    monkeypatch.setattr(chunks, "IMAGES_PER_CHUNK", 20)
    chunk_list = chunks.split_into_chunks(mnist, "test", 70)
    tasks = [partial(chunks.render_digit_images, chunk, PREPROCESSING) for chunk in chunk_list]
    tasks += [partial(render_lines, chunk) for chunk in chunk_list]

    def run_tasks(core_count):
        monkeypatch.setattr(processes, "count_usable_cores", lambda: core_count)
        return list(processes.run_in_processes(tasks))

    results = run_tasks(core_count=2)
    np.testing.assert_equal(results, run_tasks(core_count=1))
    assert [len(result.digits) for result in results[:4]] == [20, 20, 20, 10]
    assert len({result.pixels[:10].tobytes() for result in results[:4]}) == 4


def test_chunks_cover_all_mnist_images(mnist, monkeypatch):
    monkeypatch.setattr(chunks, "MNIST_IMAGES_PER_CHUNK", 300)
    chunk_list = chunks.split_into_chunks(mnist, "test", 3 * chunks.IMAGES_PER_CHUNK)
    used = np.concatenate([chunk.mnist.images for chunk in chunk_list])
    assert np.array_equal(used, mnist.images)


@pytest.mark.parametrize("shape", [(44, 1023), (44, 1024), (44, 2500), (1100, 30)])
def test_noise_covers_an_image_of_any_size(shape):
    noise = camera.generate_gaussian_noise(*shape, random.Random(0))
    assert noise.shape == shape
    assert noise[-20:, -20:].std() == pytest.approx(1, abs=0.15)


class ExtremeRandom(random.Random):
    """Often returns a range's limit or six standard deviations, as a long run eventually does."""

    def gauss(self, mu, sigma):
        deviations = self.choice((-6, 6, 6)) if self.random() < 0.15 else super().gauss(0, 1)
        return mu + sigma * deviations

    def uniform(self, low, high):
        return self.choice((low, high, high, high, super().uniform(low, high)))

    def randint(self, low, high):
        return self.choice((low, high, high, high, super().randint(low, high)))


def test_extreme_random_values_do_not_crash_the_generators(mnist, monkeypatch):
    monkeypatch.setattr(random, "Random", ExtremeRandom)
    chunk = Chunk(mnist, "test", 300)
    assert (
        len(chunks.render_digit_images(chunk, PREPROCESSING).pixels)
        == len(render_lines(chunk).texts)
        == 300
    )
    monkeypatch.setattr(texts, "sample_written_number", lambda rng: "-??0000/00/00.-")
    assert len(render_lines(chunk).texts) == 300
