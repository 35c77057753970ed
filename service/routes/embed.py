"""The /embed routes."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from model.errors import InputError
from model.utils.numerics import Vectors
from service.http.endpoint import RequestContext, Router
from service.http.schemas import ModelId, Texts
from service.inference.embedder import Embedder

FLOAT_BYTES = 13  # the JSON size of one float

router = Router(tags=["embed"])


class RequiredTexts(BaseModel):
    text: Texts = Field(description="Once for each text.", examples=[["a handwritten seven"]])


class OptionalTexts(BaseModel):
    text: Texts = Field(default_factory=list, examples=[["a handwritten seven"]])


class Embeddings(BaseModel):
    embeddings: list[list[float]] = Field(
        description="Of unit length, in the order of the inputs.", examples=[[[0.6, -0.8]]]
    )
    dim: int = Field(examples=[2])
    truncated: list[bool] = Field(description="Whether each text was truncated.")
    model: ModelId


@router.endpoint("GET", "/embed", response_model=Embeddings)
async def embed_texts(context: RequestContext[RequiredTexts]) -> dict[str, Any]:
    """Embed texts."""
    reserve_embedding_memory(context, len(context.options.text))
    return _build_response(
        context.state.embedder, *await context.state.embedder.embed_texts(context.options.text)
    )


@router.endpoint(
    "POST", "/embed", body_type="images or texts", response_model=Embeddings, read_only=True
)
async def embed(context: RequestContext[OptionalTexts]) -> dict[str, Any]:
    """Embed images or texts, but not both at once."""
    embedder, texts, files = context.state.embedder, context.options.text, context.files
    if texts and files:
        raise InputError("mixed_input", "The request has both images and `text`. Send one kind.")
    reserve_embedding_memory(context, len(texts or files))
    if texts:
        return _build_response(embedder, *await embedder.embed_texts(texts))
    if files:
        return _build_response(embedder, await embed_files(embedder, files), [False] * len(files))
    raise InputError("missing_input", "The request has nothing to embed. Send `file` or `text`.")


def reserve_embedding_memory(context: RequestContext[Any], count: int) -> None:
    context.reserve_response_memory(count * context.state.embedder.model.config.dim * FLOAT_BYTES)


async def embed_files(embedder: Embedder, files: Sequence[bytes]) -> list[Vectors]:
    """Return an embedding for each of `files`, or raise the first invalid file's error."""
    vectors = []
    for index, result in enumerate(await embedder.embed_images(files)):
        if isinstance(result, InputError):
            raise type(result)(result.code, f"Image {index + 1} of {len(files)}: {result}")
        vectors.append(result)
    return vectors


def _build_response(
    embedder: Embedder, vectors: Vectors | list[Vectors], truncated: list[bool]
) -> dict[str, Any]:
    return {
        "embeddings": vectors,
        "dim": embedder.model.config.dim,
        "truncated": truncated,
        "model": embedder.model_id,
    }
