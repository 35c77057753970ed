"""Parses the images and options in a body: multipart, JSON, a URL-encoded form or a raw image."""

import binascii
import json
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import orjson

from model.errors import InputError, TooLargeError
from service.errors import OptionError, make_too_large_error, make_too_many_files_error
from service.http.body import Body, make_compressed_body_error
from service.http.multipart import (
    Fields,
    MultipartForm,
    check_field_count,
    make_encoding_error,
    parse_boundary,
)
from service.http.options import OptionSchema, Values
from service.settings import Limits

MAX_JSON_VALUES = 1_000_000  # a parsed value takes about 30 times the memory of its text
PARSED_JSON_FACTOR = 3  # memory added by parsing, per byte: a Python character may take four
MAX_FORM_BYTES = 1 << 20  # decoding a larger URL-encoded form would block the event loop
DATA_URI = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)

# The body's format is detected from its content, since curl declares every body a form.
_NOT_AN_IMAGE = re.compile(
    rb'(?P<json>(?:\xef\xbb\xbf)?\s{0,64}[{["]|\xff\xfe|\xfe\xff)'
    rb"|(?P<data_uri>data:)|(?P<gzip>\x1f\x8b)|(?P<form>[\w.%-]{1,64}=)"
)
_URL_SAFE_TO_STANDARD = bytes.maketrans(b"-_", b"+/")


def parse_query(query: bytes, limits: Limits) -> Fields:
    check_field_count(query.count(b"&"), limits)
    try:
        return parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise make_encoding_error() from None


def load_json(data: bytes) -> Any:
    """Parse `data`. Raise ValueError if it is invalid, or repeats a key and so loses a value."""
    with suppress(json.JSONDecodeError, RecursionError):  # orjson reports these
        # orjson has no hook for repeated keys. Latin-1 text takes no more memory than its bytes.
        _KEY_CHECKER.decode(data.decode("latin-1"))
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON ({error})") from None


async def read_json(body: Body, limits: Limits) -> Values:
    return _parse_json(await body.read(limits.max_json_bytes), body, limits)


async def reject_body(body: Body, limits: Limits) -> None:
    """Reject a body sent to a query-only route, where an ignored filter could delete too much."""
    if not body.is_present:
        return
    data = await body.read(limits.max_json_bytes)
    if data.strip() not in (b"", b"{}", b"null"):
        raise InputError(
            "unexpected_body",
            "This route accepts no body, so nothing was done. Send its options in the URL's query.",
        )


async def read_images(
    body: Body, schema: OptionSchema, values: Values, limits: Limits
) -> tuple[list[bytes], list[str | None]]:
    """Return the body's images and their file names, and add its other fields to `values`."""
    fields: Iterable[tuple[str, Any]]
    if boundary := parse_boundary(body.content_type):
        form = MultipartForm(limits, schema.check_name)
        await body.stream(form.create_writer(boundary), limits.max_body_bytes)
        form.finish()
        files = [_decode_if_data_uri(file, limits) for file in form.files]
        names, fields = form.file_names, form.fields
    else:
        limit = min(limits.max_file_bytes, limits.max_body_bytes)
        data = await body.read(limits.max_json_bytes if b"json" in body.content_type else limit)
        match = _NOT_AN_IMAGE.match(data)
        # A GIF or a BMP can begin like a form ("GIF89a="), but always contains a NUL.
        if not match or (match.lastgroup == "form" and b"\0" in data):
            if len(data) > limit:
                raise make_too_large_error("file", limit)
            return ([data], [None]) if data else ([], [])
        files, names, fields = [], [], _parse_fields(data, match.lastgroup, body, limits)
    for name, value in fields:
        if name in ("image", "file"):
            encoded_images = value if isinstance(value, list) else [value]
            if len(files) + len(encoded_images) > limits.max_files:
                raise make_too_many_files_error(limits.max_files)
            files += [
                decode_base64(encoded_image, name, limits) for encoded_image in encoded_images
            ]
        else:
            schema.add(values, name, value)
    return files, names + [None] * (len(files) - len(names))


def decode_base64(image: object, option: str, limits: Limits) -> bytes:
    """Decode `image`, a data URI or plain base64. `option` names it in errors."""
    try:
        if not isinstance(image, str):
            raise ValueError
        header = DATA_URI.match(image)
        text = image[header.end() if header else 0 :].encode("ascii")
        text = text.translate(_URL_SAFE_TO_STANDARD, delete=b" \t\r\n")
        data = binascii.a2b_base64(text + b"=" * (-len(text) % 4), strict_mode=True)
    except ValueError:
        raise OptionError(
            "bad_data_uri",
            option,
            f"`{option}` should be an image as base64, or as `data:image/png;base64,...`. "
            "URLs are never fetched.",
        ) from None
    if len(data) > limits.max_file_bytes:
        raise make_too_large_error("file", limits.max_file_bytes)
    return data


def _decode_if_data_uri(file: bytes, limits: Limits) -> bytes:
    if file.startswith(b"data:"):
        return decode_base64(file.decode("latin-1"), "file", limits)
    return file


def _reject_repeated_keys(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        name = key[:64].encode("latin-1", "replace").decode(errors="replace")
        raise ValueError(f"it has the key {name!r} twice in one object. Give each key once")


_KEY_CHECKER = json.JSONDecoder(object_pairs_hook=_reject_repeated_keys, parse_int=str)


def _parse_fields(
    data: bytes, body_format: str | None, body: Body, limits: Limits
) -> list[tuple[str, Any]]:
    if body_format == "json":
        return [field for field in _parse_json(data, body, limits).items() if field[1] is not None]
    if body_format == "data_uri":
        return [("image", data.decode("latin-1"))]
    if body_format == "gzip":
        raise make_compressed_body_error()
    if len(data) > MAX_FORM_BYTES:
        raise make_too_large_error(
            "URL-encoded form (JSON and multipart may be larger)", MAX_FORM_BYTES
        )
    return parse_query(data, limits)


def _parse_json(data: bytes, body: Body, limits: Limits) -> Values:
    if len(data) > limits.max_json_bytes:
        raise make_too_large_error("JSON body", limits.max_json_bytes)
    if len(data) > MAX_JSON_VALUES and sum(map(data.count, b",[{")) > MAX_JSON_VALUES:
        raise TooLargeError(
            "too_large", f"The JSON body has more than {MAX_JSON_VALUES:,} values. Send fewer."
        )
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise InputError("bad_encoding", "The body is UTF-16 text. Send JSON as UTF-8.")
    body.reservation.add(PARSED_JSON_FACTOR * len(data))
    try:
        fields = load_json(data.removeprefix(BOM_UTF8))
    except ValueError as error:
        raise InputError("bad_json", f"Bad body: {error}.") from None
    if not isinstance(fields, dict):
        raise InputError("bad_json", "The JSON body should be an object. /docs has examples.")
    return fields
