"""The OpenAI-compatible routes."""

import base64
import time
from difflib import get_close_matches
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationInfo, field_validator, model_validator

from model.errors import InputError, TooLargeError
from model.utils.printable import to_printable
from service.errors import ApiError, OptionError, make_too_many_texts_error
from service.http.endpoint import RequestContext, Router
from service.http.inputs import DATA_URI, decode_base64
from service.http.schemas import NoOptions, get_limits
from service.inference.embedder import EncodedText
from service.routes.embed import embed_files, reserve_embedding_memory
from service.settings import Limits

START_TIME = int(time.time())
MAX_INPUTS = 2048  # OpenAI's limit, to which gateways fill their batches
MAX_FIELDS = 256  # bounds the time spent on comparing their names
MIN_TYPO_SIMILARITY = 0.85  # an unknown option this close to a known name is a misspelling

# Other providers' options that would change the embeddings, with the values that change nothing.
UNSUPPORTED_OPTIONS: dict[str, tuple[object, ...]] = {
    "add_special_tokens": (True,),
    "embedding_type": ("float",),
    "embedding_types": (["float"],),
    "instruction": ("",),
    "late_chunking": (False,),
    "normalize": (True,),
    "normalized": (True,),
    "output_dimension": (),
    "output_dtype": ("float",),
    "prompt": ("",),
    "prompt_name": (),
    "truncate": (True, "END", "end"),
    "truncate_prompt_tokens": (-1,),
    "truncation": (True,),
    "truncation_direction": ("Right", "right"),
}

router = Router(tags=["OpenAI"])


class TextInput(BaseModel, extra="forbid"):
    text: str


class ImageInput(BaseModel, extra="forbid"):
    image: str


Input = str | TextInput | ImageInput


class EmbeddingRequest(BaseModel, extra="ignore"):  # gateways add fields such as `drop_params`
    modality: Literal["text", "image"] | None = Field(
        None, description="Default: a base64 data URI is an image, and any other string a text."
    )
    input: Input | list[Input] = Field(
        description="Texts, or images as data URIs. No URL is ever fetched.",
        examples=["a handwritten seven"],
    )
    model: str | None = Field(None, description="Any name is accepted.", examples=["digits"])
    encoding_format: Literal["float", "base64"] | None = "float"
    dimensions: int | None = Field(None, description="If given, the model's own.", examples=[None])
    user: str | None = Field(None, description="Ignored.", examples=[None])

    @model_validator(mode="before")
    @classmethod
    def _reject_options_that_affect_results(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if len(fields) > MAX_FIELDS:
            raise ValueError(f"it has more than {MAX_FIELDS} fields")
        for name in fields.keys() - cls.model_fields.keys():
            message = f"This route has no option `{to_printable(name[:64])}`"
            if name in UNSUPPORTED_OPTIONS:
                if fields[name] not in (None, *UNSUPPORTED_OPTIONS[name]):
                    message += ", which would change the embeddings. Leave it out."
                    raise OptionError("unknown_option", name, message)
            elif intended := get_close_matches(name[:64], cls.model_fields, 1, MIN_TYPO_SIMILARITY):
                message += f". The nearest is `{intended[0]}`."
                raise OptionError("unknown_option", name, message)
        return fields

    @field_validator("input", mode="before")
    @classmethod
    def _check_input_list(cls, inputs: Any, info: ValidationInfo) -> Any:
        limits = get_limits(info)
        max_count = max(MAX_INPUTS, limits.max_texts + limits.max_files)
        if inputs == []:
            raise ValueError("it is an empty list")
        if isinstance(inputs, list) and isinstance(inputs[0], int | list):
            raise ApiError(
                400,
                "token_input",
                "`input` holds token ids, which belong to another model's tokenizer. Send text "
                "(in LangChain, set check_embedding_ctx_length=False).",
            )
        if isinstance(inputs, list) and len(inputs) > max_count:
            raise make_too_many_texts_error(max_count)
        return inputs


class Embedding(BaseModel):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str = Field(examples=[[0.6, -0.8]])
    truncated: bool = Field(description="Whether the text was truncated.")


class Usage(BaseModel):
    prompt_tokens: int = Field(
        description="The tokens that the model read. An image counts as one."
    )
    total_tokens: int


class EmbeddingList(BaseModel):
    object: Literal["list"]
    data: list[Embedding]
    model: str = Field(examples=["digits"])
    usage: Usage


class ListedModel(BaseModel):
    object: Literal["model"]
    id: str = Field(examples=["digits"])
    created: int
    owned_by: str


class ModelList(BaseModel):
    object: Literal["list"]
    data: list[ListedModel]


@router.endpoint(
    "POST", "/v1/embeddings", body_type="json", response_model=EmbeddingList, read_only=True
)
async def create_embeddings(context: RequestContext[EmbeddingRequest]) -> dict[str, Any]:
    """Embed texts or images for a client of OpenAI's API."""
    options, config = context.options, context.state.embedder.model.config
    if options.dimensions not in (None, config.dim):
        message = f"Bad `dimensions`: this model has {config.dim}. Leave it out."
        raise OptionError("bad_option", "dimensions", message)
    inputs = options.input if isinstance(options.input, list) else [options.input]
    reserve_embedding_memory(context, len(inputs))
    encoded = await _embed_inputs(context, inputs)
    is_base64 = options.encoding_format == "base64"
    data = [
        {
            "object": "embedding",
            "index": index,
            "embedding": base64.b64encode(vector.tobytes()).decode() if is_base64 else vector,
            "truncated": truncated,
        }
        for index, (vector, truncated, _) in enumerate(encoded)
    ]
    tokens = sum(entry.token_count for entry in encoded)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": config.name, "usage": usage}


@router.endpoint("GET", "/v1/models", response_model=ModelList)
async def list_models(context: RequestContext[NoOptions]) -> dict[str, Any]:
    """List the served model."""
    return {"object": "list", "data": [_describe_model(context)]}


@router.endpoint("GET", "/v1/models/{id:path}", response_model=ListedModel)
async def retrieve_model(context: RequestContext[NoOptions]) -> dict[str, Any]:
    """Describe the served model, by its id in the list."""
    model = _describe_model(context)
    if context.request.path_params["id"] != model["id"]:
        raise ApiError(404, "model_not_found", f"This service has one model, {model['id']}.")
    return model


def _describe_model(context: RequestContext[NoOptions]) -> dict[str, Any]:
    name = context.state.embedder.model.config.name
    return {"object": "model", "id": name, "created": START_TIME, "owned_by": "clipserve"}


def _parse_input(value: Input, modality: str | None, limits: Limits) -> str | bytes:
    """Return a text as str, and an image file as bytes."""
    if isinstance(value, ImageInput):
        return decode_base64(value.image, "input", limits)
    if isinstance(value, TextInput):
        value = value.text
    elif modality == "image" or (modality is None and DATA_URI.match(value)):
        return decode_base64(value, "input", limits)
    if not value or value.isspace():
        raise OptionError("empty_text", "input", "`input` has an empty text. Send a non-blank one.")
    return value


async def _embed_inputs(
    context: RequestContext[EmbeddingRequest], values: list[Input]
) -> list[EncodedText]:
    """Return an embedding for each of `values`, in order. Texts and images may be mixed."""
    embedder, limits = context.state.embedder, context.state.settings
    inputs = [_parse_input(value, context.options.modality, limits) for value in values]
    try:
        images = await embed_files(embedder, [file for file in inputs if isinstance(file, bytes)])
    except TooLargeError:
        raise
    except InputError as error:
        raise OptionError(error.code, "input", str(error)) from None
    encoded_images = (EncodedText(vector, truncated=False, token_count=1) for vector in images)
    # Clipping bounds the tokenizer's work. The default limit is far beyond any model's context.
    texts = [text for text in inputs if isinstance(text, str)]
    clipped = await embedder.encode_texts([text[: limits.max_text_chars] for text in texts])
    encoded_texts = (
        encoded._replace(truncated=True) if len(text) > limits.max_text_chars else encoded
        for text, encoded in zip(texts, clipped, strict=True)
    )
    return [next(encoded_texts if isinstance(entry, str) else encoded_images) for entry in inputs]
