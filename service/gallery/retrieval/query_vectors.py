"""Builds query vectors, and checks whether a text query describes its results."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from model.images.decode import THUMBNAIL_SIDE
from model.utils.numerics import Vectors
from service.errors import ApiError, OptionError
from service.gallery.domain.items import Hit
from service.gallery.gallery import Gallery
from service.inference.embedder import Embedder

FIT_CHECK_COUNT = 5  # hits that `has_confident_hit` scores


async def embed_query_text(embedder: Embedder, text: str) -> Vectors:
    vectors, _ = await embedder.embed_texts([text])
    vector: Vectors = vectors[0]
    return vector


def normalize_query_embedding(embedding: Sequence[float], dim: int) -> Vectors:
    """Return a client's finite `embedding` with unit length."""
    if len(embedding) != dim:
        message = f"`embedding` has {len(embedding)} values, and the model's dimension is {dim}."
        raise OptionError("bad_option", "embedding", message)
    vector = np.array(embedding, np.float64)
    if not vector.any():
        raise OptionError("bad_option", "embedding", "`embedding` must have a nonzero value.")
    vector /= np.abs(vector).max()  # so that the norm neither overflows nor underflows
    unit_vector: Vectors = (vector / np.linalg.norm(vector)).astype(np.float32)
    return unit_vector


async def compose_query_vector(
    embedder: Embedder,
    vector: Vectors,
    positive_text: str | None,
    negative_text: str | None,
    weight: float = 1,
) -> Vectors:
    """Add `weight` times `positive_text` to `vector`, and subtract half that of `negative_text`."""
    if not (positive_text or negative_text):
        return vector
    if positive_text:
        vector = vector + weight * await embed_query_text(embedder, positive_text)
    if negative_text:
        vector = vector - weight / 2 * await embed_query_text(embedder, negative_text)
    return vector / max(np.linalg.norm(vector), np.float32(1e-6))


async def has_confident_hit(
    embedder: Embedder, gallery: Gallery, text: str, hits: list[Hit]
) -> bool:
    """Return whether /classify would confidently label one of the first `hits` as `text`."""
    prompt = await embed_query_text(embedder, text)
    label_set = embedder.model.create_label_set_from_embeddings([text], prompt[None], "{}")
    for hit in hits[:FIT_CHECK_COUNT]:
        with suppress(ApiError):  # the item was deleted or replaced after the search
            vector = await gallery.get_vector(hit.item.id)
            pixels = []
            if embedder.model.scoring_requires_pixels:
                thumbnail = await gallery.get_image(hit.item.id, THUMBNAIL_SIDE)
                pixels.append(
                    await embedder.decode_pool.run(thumbnail, embedder.model.preprocess_image)
                )
            if label_set.score(vector[None], pixels).confident[0]:
                return True
    return False
