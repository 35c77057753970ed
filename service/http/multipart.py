"""Multipart forms. Starlette's parser checks a file's size only once it has read all of it."""

from collections.abc import Callable

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from model.errors import InputError
from service.errors import (
    OptionError,
    make_too_large_error,
    make_too_many_files_error,
    make_too_many_texts_error,
)
from service.settings import Limits

Fields = list[tuple[str, str]]

FILE_FIELDS = (b"file", b"image")
FIELDS_PER_FILE = 4  # id, label, name and metadata
EXTRA_FIELD_COUNT = 16  # allowance for options in addition to a full list of texts


def check_field_count(count: int, limits: Limits) -> None:
    if count > max(limits.max_texts, FIELDS_PER_FILE * limits.max_files) + EXTRA_FIELD_COUNT:
        raise make_too_many_texts_error(limits.max_texts)


def parse_boundary(content_type: bytes) -> bytes | None:
    if content_type[:19].lower() != b"multipart/form-data":
        return None
    return parse_options_header(content_type)[1].get(b"boundary")


class MultipartForm:
    """Collects the parts named `file` or `image` as bytes, and all other parts as text."""

    def __init__(self, limits: Limits, check_name: Callable[[str], None]) -> None:
        self.files: list[bytes] = []
        self.file_names: list[str | None] = []
        self._file_name = b""
        self.fields: Fields = []
        self._limits, self._check_name = limits, check_name
        self._is_incomplete = True
        self._header = self._value = self._name = b""
        self._part: list[bytes] = []
        self._size = 0

    def create_writer(self, boundary: bytes) -> Callable[[bytes], None]:
        """Return a function that parses the body one chunk at a time."""
        try:
            parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_header_field,
                    "on_header_value": self._on_header_value,
                    "on_header_end": self._on_header_end,
                    "on_part_data": self._on_part_data,
                    "on_part_end": self._on_part_end,
                    "on_end": self._on_end,
                },
            )
        except FormParserError as error:
            raise _make_malformed_body_error(error) from None

        def write(chunk: bytes) -> None:
            try:
                parser.write(chunk)
            except FormParserError as error:
                raise _make_malformed_body_error(error) from None

        return write

    def finish(self) -> None:
        if self._is_incomplete:
            raise _make_malformed_body_error("it ends before its last boundary")

    def _on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            disposition = parse_options_header(self._value)[1]
            self._name = disposition.get(b"name", b"")
            self._file_name = disposition.get(b"filename", b"")
            if self._name not in FILE_FIELDS:
                self._check_field(self._name.decode(errors="replace"), b"filename" in disposition)
        self._header = self._value = b""

    def _check_field(self, name: str, is_file: bool) -> None:
        try:
            self._check_name(name)
        except OptionError as error:
            if not is_file:
                raise
            message = (
                f"A file was sent in the field `{error.option}`. Send images in the field `file`."
            )
            raise OptionError(error.code, error.option, message) from None

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._part.append(data[start:end])
        self._size += end - start
        if self._name in FILE_FIELDS:
            if self._size > self._limits.max_file_bytes:
                raise make_too_large_error("file", self._limits.max_file_bytes)
        elif self._size > 4 * self._limits.max_text_chars:  # UTF-8's longest character
            raise InputError(
                "text_too_long",
                f"A field is over the limit of {self._limits.max_text_chars:,} characters. "
                "Shorten it, or send an image in the field `file`.",
            )

    def _on_part_end(self) -> None:
        data, limits = b"".join(self._part), self._limits
        if self._name in FILE_FIELDS:
            self.files.append(data)
            self.file_names.append(self._file_name.decode(errors="replace") or None)
        else:
            try:
                self.fields.append((self._name.decode(), data.decode()))
            except UnicodeDecodeError:
                raise make_encoding_error() from None
        if len(self.files) > limits.max_files:
            raise make_too_many_files_error(limits.max_files)
        check_field_count(len(self.fields), limits)
        self._name, self._part, self._size = b"", [], 0

    def _on_end(self) -> None:
        self._is_incomplete = False


def make_encoding_error() -> InputError:
    return InputError(
        "bad_encoding",
        "A field is not UTF-8 text. Send text as UTF-8, and an image in the field `file`.",
    )


def _make_malformed_body_error(cause: object) -> InputError:
    return InputError("bad_form", f"The multipart body is damaged ({cause}). Send it again.")
