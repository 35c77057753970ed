"""Read, decode and embed a batch of inputs. Local workers and Ray actors both run this."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from model.data.reading import map_with_prefetch
from model.embedding.inputs import InputImage, escape_path, read_stat_signature
from model.embedding.schema import FINGERPRINT_KEY
from model.engines import EngineName, PrecisionName
from model.errors import ClipserveError, InputError
from model.images.decode import ImageLimits, open_image
from model.images.preprocessing import Pixels
from model.runtime import Model, load_model
from model.utils.batches import batched
from model.utils.numerics import Vectors

ENGINE_BATCH_SIZE = 64  # the largest CUDA graph
_CORRUPT_FILE_CODES = ("empty_image", "not_an_image", "damaged_image")


@dataclass(frozen=True)
class EncoderConfig:
    model_source: str | None
    is_large_model: bool
    engine: EngineName
    precision: PrecisionName
    limits: ImageLimits
    schema: pa.Schema


class _LoadStatus(NamedTuple):
    stat_signature: str | None
    sha256: str | None
    error: str | None


def choose_batch_size(config: EncoderConfig, device: str) -> int:
    """Return the number of images in a worker's task, for tasks of at most a few seconds."""
    return 8 if config.is_large_model and device == "cpu" else 4 * ENGINE_BATCH_SIZE


class BatchEncoder:
    def __init__(self, config: EncoderConfig, device: str, thread_count: int) -> None:
        self._config, self._device, self._thread_count = config, device, thread_count

    @cached_property
    def _model(self) -> Model:
        """The model. The first task loads it, so that a loading error reaches the user."""
        config = self._config
        options = (self._device, config.engine, self._thread_count, config.precision)
        model = load_model(config.model_source, *options, lazy_text=True)
        if model.fingerprint != (expected := config.schema.metadata[FINGERPRINT_KEY].decode()):
            raise ClipserveError(
                f"A worker's {model.artifact.path} has the fingerprint {model.fingerprint}, and "
                f"the job's model has {expected}. Give every worker the same model."
            )
        return model

    def encode_batch(self, images: Sequence[InputImage]) -> pa.Table:
        """Return one row for each of `images`, in order."""
        model, schema = self._model, self._config.schema
        statuses, embeddings = list[_LoadStatus](), list[Vectors]()
        for results in batched(self._load_images(images), ENGINE_BATCH_SIZE):
            statuses += [status for status, _ in results]
            if valid_pixels := [pixels for _, pixels in results if pixels is not None]:
                embeddings.extend(_check_finite(model.encode_images(valid_pixels)))
        remaining_embeddings = iter(embeddings)
        columns = {
            "path": [escape_path(image.reference.path) for image in images],
            "sha256": [status.sha256 for status in statuses],
            "embedding": [None if row.error else next(remaining_embeddings) for row in statuses],
            "error": [status.error for status in statuses],
            "source": [image.source for image in images],
            "stat_signature": [status.stat_signature for status in statuses],
        }
        if "text" in schema.names:
            return pa.table(columns | self._encode_captions(images), schema)
        return pa.table(columns, schema)

    def _load_images(
        self, images: Sequence[InputImage]
    ) -> Iterator[tuple[_LoadStatus, Pixels | None]]:
        if self._thread_count == 1:  # a switch of threads costs more than a small image's decoding
            return map(self._load_image, images)
        return map_with_prefetch(
            self._load_image, images, self._thread_count, 2 * ENGINE_BATCH_SIZE
        )

    def _load_image(self, image: InputImage) -> tuple[_LoadStatus, Pixels | None]:
        # Taken before the read, so that the next run detects a write during it.
        signature = read_stat_signature(image.reference)
        sha256 = None
        try:
            data = image.reference.read_bytes()
            sha256 = hashlib.sha256(data).hexdigest()
            pixels = self._model.preprocess_image(open_image(data, self._config.limits))
        except InputError as error:
            # A corrupt or missing file fails until it changes. Other causes are outside the file.
            is_permanent = error.code in _CORRUPT_FILE_CODES or not signature
            return _LoadStatus(signature if is_permanent else None, sha256, str(error)), None
        except Exception as error:  # such as MemoryError: one image must not end the job
            return _LoadStatus(None, sha256, f"Preprocessing failed: {error!r}."), None
        return _LoadStatus(signature, sha256, None), pixels

    def _encode_captions(self, images: Sequence[InputImage]) -> dict[str, list[object]]:
        captions = [image.reference.texts for image in images]
        vectors = dict[str, Vectors]()
        # Texts of similar length need the least padding.
        distinct_texts = sorted(dict.fromkeys(text for row in captions for text in row), key=len)
        for texts in batched(distinct_texts, ENGINE_BATCH_SIZE):
            batch_vectors, _ = self._model.encode_texts(texts)
            vectors.update(zip(texts, _check_finite(batch_vectors), strict=True))
        return {
            "text": [texts[0] if texts else None for texts in captions],
            "text_embedding": [vectors[texts[0]] if texts else None for texts in captions],
            "additional_texts": [texts[1:] for texts in captions],
            "additional_text_embeddings": [[vectors[text] for text in row[1:]] for row in captions],
        }


def _check_finite(vectors: Vectors) -> Vectors:
    if not np.isfinite(vectors).all():
        raise ClipserveError(
            "The model returned an embedding that is not finite. Check its weights, or use "
            "--precision fp32."
        )
    return vectors
