"""Embeds images and texts, batching them across requests."""

import asyncio
import logging
import math
import traceback
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache
from PIL.Image import Image

from model.errors import ClipserveError, InputError
from model.images.preprocessing import Pixels
from model.runtime import Model
from model.utils.batches import batched
from model.utils.numerics import Vectors
from service import metrics
from service.errors import ApiError, make_out_of_memory_error
from service.inference.batcher import (
    Batcher,
    choose_batch_policy,
    make_engine_error,
    measure_warm_latency,
)
from service.inference.decode_pool import DecodePool, ImageSource, is_inline_decodable
from service.inference.disconnect import CancelOnDisconnect
from service.inference.memory_budget import MemoryBudget
from service.settings import Limits

CACHED_TEXTS, CACHED_TEXT_CHARS = 4096, 1000
# A text's batch cost is 1, plus 1 per this many characters. Non-ASCII text tokenizes slower.
ASCII_CHARS_PER_COST, OTHER_CHARS_PER_COST = 200, 25
MAX_INLINE_COST = 8  # a costlier text is tokenized in a thread, whatever the engine
HEALTH_PROBE_ATTEMPTS = 2

Result = TypeVar("Result")
ImageInput = Image | Pixels | InputError  # opened, preprocessed or rejected

log = logging.getLogger(__name__)


class EncodedText(NamedTuple):
    vector: Vectors
    truncated: bool
    token_count: int  # the token count after truncation


class EncodedImage(NamedTuple):
    vector: Vectors
    pixels: Pixels | None  # retained only if the model's scoring requires pixels
    batch_size: int  # the number of images that were encoded together


TextBatcher = Batcher[str, EncodedText | ApiError]


class Embedder:
    """Submits a large request one batch at a time, so that small requests can interleave."""

    def __init__(
        self, model: Model, limits: Limits, threads: int, memory_budget: MemoryBudget | None = None
    ) -> None:
        self.model = model
        self.model_id = {"name": model.config.name, "fingerprint": model.fingerprint}
        metrics.set_model_info(
            model.config.name, model.fingerprint, model.engine.name, model.engine.precision
        )
        self.decode_pool = DecodePool(limits.image_limits, threads, memory_budget)
        self.engine_is_dead = False

    def warm_up(self) -> None:
        """Load and time the towers now. Otherwise the first request that uses each one does."""
        _ = self._image_batcher, self._long_text_batcher
        self.model.warm_up_scoring()

    @cached_property
    def _image_batcher(self) -> Batcher[ImageInput, EncodedImage | ClipserveError]:
        return Batcher(
            "image",
            self._encode_images,
            *choose_batch_policy(measure_warm_latency(self.model.probe_image_tower)),
        )

    @cached_property
    def _text_batcher(self) -> TextBatcher:
        try:
            latency = measure_warm_latency(self.model.probe_text_tower)
        except ClipserveError as error:  # loading the tokenizer or the tower failed
            raise ApiError(500, "engine_failed", str(error)) from error
        return Batcher("text", self._encode_texts, *choose_batch_policy(latency))

    @cached_property
    def _long_text_batcher(self) -> TextBatcher:
        if self._text_batcher.inline:
            return Batcher("long_text", self._encode_texts, self._text_batcher.limit, inline=False)
        return self._text_batcher

    @cached_property
    def _text_cache(self) -> LRUCache[str, EncodedText] | None:
        """None for an inline engine, where a cache would slow an uncached text by 8%."""
        return None if self._text_batcher.inline else LRUCache(CACHED_TEXTS)

    async def embed_image(self, data: bytes) -> Vectors:
        """Return the embedding of the image file `data`, of shape [dim]."""
        return (await self.encode_image(data)).vector

    async def embed_images(self, files: Sequence[bytes]) -> list[Vectors | InputError]:
        """Return an embedding or an input error for each of `files`."""
        results = await self.encode_images(files)
        return [result if isinstance(result, InputError) else result.vector for result in results]

    async def encode_image(self, data: bytes) -> EncodedImage:
        source = self.decode_pool.open_if_small(data)
        inline_image = source if is_inline_decodable(source) else None
        with CancelOnDisconnect(inline=inline_image is not None and self._image_batcher.inline):
            (result,) = await self._image_batcher.submit(
                [inline_image or await self._preprocess_in_pool(source)], 1
            )
        return _raise_if_error(result)

    async def encode_images(self, files: Sequence[bytes]) -> list[EncodedImage | InputError]:
        results: list[EncodedImage | InputError] = []
        step = self._image_batcher.limit
        with CancelOnDisconnect():
            for start in range(0, len(files), step):
                images = await self._open_images(files[start : start + step])
                for result in await self._image_batcher.submit(images, len(images)):
                    results.append(
                        result if isinstance(result, InputError) else _raise_if_error(result)
                    )
        return results

    async def embed_pixels(self, images: Sequence[Pixels]) -> list[Vectors]:
        """Return the embeddings of images that the caller has already preprocessed."""
        vectors: list[Vectors] = []
        with CancelOnDisconnect():
            for batch in batched(images, self._image_batcher.limit):
                results = await self._image_batcher.submit(batch, len(batch))
                vectors += [_raise_if_error(result).vector for result in results]
        return vectors

    async def embed_texts(self, texts: Sequence[str]) -> tuple[Vectors, list[bool]]:
        """Return embeddings of shape [texts, dim], and whether each text was truncated."""
        encoded = await self.encode_texts(texts)
        return np.array([text.vector for text in encoded]), [text.truncated for text in encoded]

    async def encode_texts(self, texts: Sequence[str]) -> list[EncodedText]:
        cache, encoded_by_text = self._text_cache, dict[str, EncodedText]()
        if cache:
            encoded_by_text = {text: encoded for text in texts if (encoded := cache.get(text))}
        with CancelOnDisconnect(inline=self._text_batcher.inline and len(texts) == 1):
            for batcher, batch, cost in self._iter_text_batches(
                set(texts).difference(encoded_by_text)
            ):
                for text, result in zip(batch, await batcher.submit(batch, cost), strict=True):
                    encoded_by_text[text] = encoded = _raise_if_error(result)
                    if cache is not None and len(text) <= CACHED_TEXT_CHARS:
                        cache[text] = encoded._replace(vector=encoded.vector.copy())
        return [encoded_by_text[text] for text in texts]

    async def embed_prompts(self, texts: Sequence[str]) -> Vectors:
        """Embed texts that will be reused. A large model caches their embeddings on disk."""
        if not self.model.prompt_cache:
            return (await self.embed_texts(texts))[0]
        vectors: list[Vectors] = []
        with CancelOnDisconnect():
            # Each batch is cached as it completes, so a disconnect loses none of the work.
            for batch in batched(texts):
                encode = partial(self.model.encode_prompts, batch)
                rows = await asyncio.to_thread(
                    self._call_engine, encode, self.model.probe_text_tower
                )
                vectors += map(_raise_if_error, rows)
        return np.array(vectors)

    def _iter_text_batches(self, texts: set[str]) -> Iterator[tuple[TextBatcher, list[str], int]]:
        batcher, batch, batch_cost = self._text_batcher, list[str](), 0
        for text in sorted(texts, key=len):  # batches of similar lengths need the least padding
            cost = _estimate_text_cost(text)
            if batch and batch_cost + cost > batcher.limit:
                yield batcher, batch, batch_cost
                batcher, batch, batch_cost = self._text_batcher, [], 0
            if cost > MAX_INLINE_COST:
                batcher = self._long_text_batcher
            batch.append(text)
            batch_cost += cost
        if batch:
            yield batcher, batch, batch_cost

    async def _open_images(self, files: Sequence[bytes]) -> list[ImageInput]:
        inputs: dict[int, ImageInput] = {}
        sources: dict[int, ImageSource] = {}
        for index, data in enumerate(files):
            try:
                sources[index] = source = self.decode_pool.open_if_small(data)
                if is_inline_decodable(source):
                    inputs[index] = source
            except InputError as error:
                inputs[index] = error.without_traceback()
        pooled_indices = [index for index in range(len(files)) if index not in inputs]
        # Submit in small groups, so that another request's image does not wait behind all of them.
        for start in range(0, len(pooled_indices), step := 2 * self.decode_pool.thread_count):
            indices = pooled_indices[start : start + step]
            prepared = await asyncio.gather(
                *(self._preprocess_in_pool(sources[index]) for index in indices)
            )
            inputs.update(zip(indices, prepared, strict=True))
        return [inputs[index] for index in range(len(files))]

    async def _preprocess_in_pool(self, source: ImageSource) -> Pixels | InputError:
        try:
            return await self.decode_pool.run(source, self.model.preprocess_image)
        except InputError as error:
            return error.without_traceback()

    def _encode_images(self, inputs: list[ImageInput]) -> list[EncodedImage | ClipserveError]:
        # Small images are preprocessed here in sequence, while the code is in the CPU cache.
        prepared = [self._preprocess_inline(image) for image in inputs]
        valid_pixels = [pixels for pixels in prepared if isinstance(pixels, np.ndarray)]
        rows = (
            self._call_engine(
                lambda: self.model.encode_images(valid_pixels), self.model.probe_image_tower
            )
            if valid_pixels
            else []
        )
        retains_pixels = self.model.scoring_requires_pixels
        encoded = (
            row
            if isinstance(row, ApiError)
            else EncodedImage(row, pixels if retains_pixels else None, len(rows))
            for row, pixels in zip(rows, valid_pixels, strict=True)
        )
        return [next(encoded) if isinstance(entry, np.ndarray) else entry for entry in prepared]

    def _preprocess_inline(self, image: ImageInput) -> Pixels | ClipserveError:
        try:
            return self.model.preprocess_image(image) if isinstance(image, Image) else image
        except InputError as error:
            return error.without_traceback()
        except MemoryError:
            return make_out_of_memory_error()
        except Exception:  # one image must not fail the others in its batch
            log.exception("Preprocessing failed")
            return make_engine_error("Preprocessing failed on this image")

    def _encode_texts(self, texts: list[str]) -> list[EncodedText | ApiError]:
        tokens = self.model.artifact.tokenize(texts)
        rows = self._call_engine(
            partial(self.model.engine.encode_tokens, tokens.ids), self.model.probe_text_tower
        )
        return [
            row if isinstance(row, ApiError) else EncodedText(row, truncated, count)
            for row, truncated, count in zip(rows, tokens.truncated, tokens.counts, strict=True)
        ]

    def _call_engine(
        self, encode: Callable[[], Vectors], probe: Callable[[], Vectors]
    ) -> list[Vectors | ApiError]:
        """Call the engine once. A non-finite row becomes an error for its own request only."""
        try:
            vectors = encode()
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # frees the batch's memory for the probe
            self._check_engine(probe)
            raise
        finite = list(map(math.isfinite, np.vecdot(vectors, vectors).tolist()))
        if not all(finite):
            self._check_engine(probe)
        return [
            row
            if is_finite
            else make_engine_error("The model returned an embedding that is not finite")
            for row, is_finite in zip(vectors, finite, strict=True)
        ]

    def _check_engine(self, probe: Callable[[], Vectors]) -> None:
        """Set `engine_is_dead` if `probe` fails too. A CUDA error lasts until the process ends."""
        for _ in range(HEALTH_PROBE_ATTEMPTS):
            with suppress(Exception):
                if np.isfinite(probe()).all():
                    return
        if not self.engine_is_dead:
            log.critical("The engine fails on every input, so this worker stops.")
        self.engine_is_dead = True


def _estimate_text_cost(text: str) -> int:
    if text.isascii():
        return 1 + len(text) // ASCII_CHARS_PER_COST
    # NFKC normalization can expand one character to eighteen.
    return 1 + len(unicodedata.normalize("NFKC", text[:1000])) // OTHER_CHARS_PER_COST


def _raise_if_error(result: Result | ClipserveError) -> Result:
    if isinstance(result, ClipserveError):
        # Raising the stored error itself would create a reference cycle that retains the files.
        raise result.without_traceback() if isinstance(result, InputError) else result
    return result
