"""Validation of item ids, names and metadata. Each check raises ValueError with the cause."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar, get_args

import orjson

from service.gallery.domain.dates import normalize_date

Scalar = str | float | bool
Metadata = Mapping[str, Scalar | list[str]]
ScalarType = Literal["number", "text", "boolean"]
Value = TypeVar("Value")

SCALAR_TYPES: tuple[ScalarType, ...] = get_args(ScalarType)
ROOT_FIELD = "root"  # holds the absolute path of an indexed directory
DATE_FIELD = "taken"

MAX_NAME_CHARS = 512  # in UTF-8, this still fits one PostgreSQL index entry
MAX_METADATA_BYTES = 16 << 10
MAX_NUMBER = 2**53  # above this, a float cannot distinguish consecutive integers
# Browsers and curl remove "." and ".." from a URL, so such an id would be unreachable.
ID_PATTERN = re.compile(r"(?!\.\.?\Z)[^/\x00-\x1f\x7f]+")
_ISO_DATE_PATTERN = re.compile(
    r"\d{4}-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01])([T ]\d\d:\d\d[\d:.,+Z-]*)?)?", re.ASCII
)


def normalize_nfc(text: str) -> str:
    """Return `text` in Unicode NFC. macOS, for example, writes é as e and a combining accent."""
    return unicodedata.normalize("NFC", text)


def normalize_keys(fields: Mapping[str, Value]) -> dict[str, Value]:
    """Convert the keys to NFC, unless two would then collide and lose a value."""
    normalized = {normalize_nfc(key): value for key, value in fields.items()}
    return normalized if len(normalized) == len(fields) else dict(fields)


def extract_date(text: str) -> str | None:
    """Return the day of an ISO 8601 `text`, its month if it has no day, or else None."""
    return text[:10] if _ISO_DATE_PATTERN.fullmatch(text) else None


def normalize_date_field(fields: Mapping[str, Value]) -> Mapping[str, Value | str]:
    """Convert a date in DATE_FIELD to ISO 8601. An ambiguous or impossible date is an error."""
    value = fields.get(DATE_FIELD)
    date = normalize_date(value) if isinstance(value, str) else None
    return {**fields, DATE_FIELD: date} if date else fields


def get_field_values(metadata: Metadata, key: str) -> list[Scalar]:
    """Return the non-empty values of the field `key`, in the form that filters compare."""
    value = metadata.get(key, [])
    values: Sequence[Scalar] = value if isinstance(value, list) else [value]
    return [
        normalize_nfc(value) if isinstance(value, str) else value for value in values if value != ""
    ]


def check_name(name: str) -> str:
    """Validate a label, collection, file name or metadata key, and return it in NFC."""
    name = normalize_nfc(name)
    if len(name) > MAX_NAME_CHARS:
        raise ValueError(f"a name should have at most {MAX_NAME_CHARS} characters")
    return _check_text(name)


def check_id(item_id: str) -> str:
    if not ID_PATTERN.fullmatch(check_name(item_id)):
        raise ValueError(
            'it should not be empty, "." or "..", or contain a / or a control character'
        )
    return item_id


def check_scalar(value: Scalar) -> Scalar:
    if isinstance(value, str):
        return _check_text(value)
    if not abs(value) <= MAX_NUMBER:  # NaN fails this too
        raise ValueError(
            f"{value} is outside ±{MAX_NUMBER}, the exact range of numbers. Send it as a string"
        )
    return value


def check_metadata(metadata: object) -> Metadata:
    if not isinstance(metadata, dict):
        raise ValueError('it should be a JSON object, such as {"brand": "acme"}')
    for key, value in metadata.items():
        check_name(key)
        if isinstance(value, list) and all(isinstance(element, str) for element in value):
            _check_text("".join(value))
        elif isinstance(value, str | int | float):
            check_scalar(value)
        else:
            raise ValueError(
                f"{key!r} should be a string, a number, a boolean or a list of strings"
            )
    if len(orjson.dumps(metadata)) > MAX_METADATA_BYTES:
        raise ValueError(f"it is over the limit of {MAX_METADATA_BYTES:,} bytes")
    return normalize_keys(metadata)


def merge_metadata(metadata: Metadata, patch: Mapping[str, object]) -> Metadata:
    """Apply a JSON merge patch: set each key of `patch`, or remove it if its value is None."""
    merged = {**metadata, **normalize_keys(patch)}
    return check_metadata({key: value for key, value in merged.items() if value is not None})


def get_scalar_type(value: Scalar) -> ScalarType:
    return "text" if isinstance(value, str) else "boolean" if isinstance(value, bool) else "number"


def _check_text(text: str) -> str:
    if "\0" in text:  # PostgreSQL cannot store it
        raise ValueError("it should contain no NUL character")
    return text
