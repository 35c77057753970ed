"""Types that several routes share. Validators read the limits from pydantic's context."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationInfo

from service.errors import OptionError, make_too_many_texts_error
from service.settings import Limits


def get_limits(info: ValidationInfo) -> Limits:
    assert isinstance(info.context, Limits)
    return info.context


def check_text(text: str, info: ValidationInfo) -> str:
    name = info.field_name
    if not text or text.isspace():
        raise OptionError("empty_text", name, f"`{name}` is empty. Send a non-blank text.")
    if len(text) > (limit := get_limits(info).max_text_chars):
        raise OptionError(
            "text_too_long",
            name,
            f"`{name}` is over the limit of {limit:,} characters. Shorten it.",
        )
    return text


def check_text_count(texts: Any, info: ValidationInfo) -> Any:
    if isinstance(texts, list) and len(texts) > (limit := get_limits(info).max_texts):
        raise make_too_many_texts_error(limit)
    return [texts] if isinstance(texts, str) else texts


def _check_k(k: int, info: ValidationInfo) -> int:
    if k > (limit := get_limits(info).max_k):
        raise ValueError(f"it should be at most {limit:,}")
    return k


Text = Annotated[str, AfterValidator(check_text), Field(json_schema_extra={"minLength": 1})]
Texts = Annotated[list[Text], BeforeValidator(check_text_count)]
K = Annotated[int, Field(ge=1), AfterValidator(_check_k)]


class NoOptions(BaseModel):
    pass


class ModelId(BaseModel):
    name: str = Field(examples=["digits"])
    fingerprint: str = Field(
        description="Covers weights and preprocessing. Compare only vectors that share it.",
        examples=["9c1f0e2b7a44d5e3"],
    )


class Problem(BaseModel):
    code: str = Field(description="A stable identifier, for programs.", examples=["not_an_image"])
    message: str = Field(
        description="The cause and the remedy.", examples=["The file is not an image."]
    )


class Failure(BaseModel):
    error: Problem
