"""Batching and its failures, with the real engine wrapped in a spy that can block or corrupt it."""

import asyncio
import threading

import numpy as np
import pytest
from starlette.requests import ClientDisconnect

from model.images.decode import open_image
from model.runtime import Model, load_model
from service.errors import ApiError
from service.inference import batcher, disconnect, embedder
from service.inference.embedder import Embedder
from service.settings import Limits
from tests.tiny import make_random_png

IMAGES = [make_random_png(seed) for seed in range(6)]


class EngineSpy:
    def __init__(self, engine):
        self.engine, self.name, self.precision = engine, engine.name, engine.precision
        self.batches = []
        self.corrupt = lambda vectors: vectors
        self.unblocked = threading.Event()
        self.unblocked.set()

    def encode_images(self, pixels):
        return self._record_batch(self.engine.encode_images(pixels))

    def encode_tokens(self, ids):
        return self._record_batch(self.engine.encode_tokens(ids))

    def _record_batch(self, vectors):
        self.batches.append(len(vectors))
        assert self.unblocked.wait(60)
        return self.corrupt(vectors)


@pytest.fixture(scope="module")
def model():
    return load_model(threads=1)


@pytest.fixture
def create_embedder(model, monkeypatch):
    def create_embedder(threaded):
        monkeypatch.setattr(batcher, "INLINE_SECONDS", 0 if threaded else 1)
        monkeypatch.setattr(
            embedder, "measure_warm_latency", lambda run: batcher.BATCH_SECONDS / 4.5
        )
        spy = EngineSpy(model.engine)
        return Embedder(Model(model.artifact, spy), Limits(), threads=2), spy

    return create_embedder


@pytest.fixture(params=["inline", "threaded"])
def embedder_and_spy(create_embedder, request):
    """An Embedder with a batch size of four, and its engine spy."""
    return create_embedder(request.param == "threaded")


def run_concurrently(*calls):
    async def run():
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(run())


def test_concurrent_requests_are_batched_and_match_unbatched_results(model, embedder_and_spy):
    service, spy = embedder_and_spy
    vectors = run_concurrently(*map(service.embed_image, IMAGES))
    assert spy.batches == [4, 2]
    expected = [
        model.encode_images([model.preprocess_image(open_image(image))])[0] for image in IMAGES
    ]
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_texts_keep_their_order_and_match_unbatched_results(model, embedder_and_spy):
    texts = ["a long text " * 40, "7", "two", "7", "a thick seven leaning right"]
    ((vectors, truncated),) = run_concurrently(embedder_and_spy[0].embed_texts(texts))
    expected = [model.encode_texts([text])[0][0] for text in texts]
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    assert truncated == [True, False, False, False, False]


def test_short_request_interleaves_with_a_long_request(embedder_and_spy):
    service, spy = embedder_and_spy
    run_concurrently(service.embed_texts(list("abcdefghijkl")), service.embed_texts(["short"]))
    assert spy.batches == [4, 1, 4, 4]


def test_the_text_cache_keeps_the_most_recently_used(create_embedder, monkeypatch):
    monkeypatch.setattr(embedder, "CACHED_TEXTS", 2)
    service, spy = create_embedder(threaded=True)
    computed = ""
    for text in "abacab":
        spy.batches.clear()
        run_concurrently(service.embed_texts([text]))
        computed += text * len(spy.batches)
    assert computed == "abcb"


def test_an_engine_failure_fails_only_its_batch(embedder_and_spy):
    service, spy = embedder_and_spy

    def run_out_of_memory_once(vectors):
        if len(spy.batches) == 1:
            raise MemoryError
        return vectors

    spy.corrupt = run_out_of_memory_once
    results = run_concurrently(*map(service.embed_image, IMAGES))
    assert [type(result) for result in results] == [ApiError] * 4 + [np.ndarray] * 2
    assert (results[0].status, results[0].code) == (500, "engine_failed")
    assert not service.engine_is_dead


@pytest.mark.parametrize("corrupt", [lambda vectors: 1 / 0, lambda vectors: vectors * np.nan])
def test_an_engine_that_fails_on_every_input_is_dead(embedder_and_spy, corrupt):
    service, spy = embedder_and_spy
    spy.corrupt = corrupt
    assert type(run_concurrently(service.embed_texts(["a"]))[0]) is ApiError
    assert service.engine_is_dead


@pytest.mark.parametrize("text", ["七" * 10_000, "\ufdfa" * 100, "a" * 10_000], ids=range(3))
def test_a_text_that_is_slow_to_tokenize_stays_off_the_event_loop(create_embedder, text):
    service, spy = create_embedder(threaded=False)
    threads = []
    spy.corrupt = lambda vectors: threads.append(threading.current_thread()) or vectors
    run_concurrently(service.embed_texts(["short", text]))
    assert [thread is threading.main_thread() for thread in threads] == [True, False]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_non_finite_embedding_fails_its_own_request_and_is_not_cached(embedder_and_spy, value):
    service, spy = embedder_and_spy

    def corrupt_first_row(vectors):
        if len(spy.batches) % 2:  # every other call is the probe of the engine's health
            vectors[0, 3] = value
        return vectors

    spy.corrupt = corrupt_first_row
    results = run_concurrently(*map(service.embed_image, IMAGES[:2])) + run_concurrently(
        service.embed_texts(["a"])
    )
    assert [type(result) for result in results] == [ApiError, np.ndarray, ApiError]
    spy.corrupt = lambda vectors: vectors
    assert np.isfinite(run_concurrently(service.embed_texts(["a"]))[0][0]).all()


def test_work_for_a_disconnected_client_is_dropped(create_embedder):
    service, spy = create_embedder(threaded=True)

    async def embed_and_disconnect():
        async def receive():
            return {"type": "http.disconnect"}

        while not spy.batches:
            await asyncio.sleep(0)
        disconnect.current_request.set((asyncio.current_task(), receive))
        try:
            await service.embed_images(IMAGES)
        finally:
            spy.unblocked.set()

    spy.unblocked.clear()
    connected_result, disconnected_result = run_concurrently(
        service.embed_image(IMAGES[0]), embed_and_disconnect()
    )
    assert (type(connected_result), type(disconnected_result)) == (np.ndarray, ClientDisconnect)
    assert spy.batches == [1]
