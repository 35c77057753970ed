"""Parses the user's `pattern`, `caption` and `region` options."""

import math
import re
from collections.abc import Callable
from itertools import combinations, product
from typing import NamedTuple

from pydantic_core import SchemaError, SchemaValidator, core_schema

from model.errors import InputError
from model.images.arrays import Box
from model.network.symbols import PUNCTUATION
from model.ocr.tokens import parse_token

MAX_PATTERN_LENGTH = 200
MAX_INSERTED_SEPARATORS = 2  # as in a date
MAX_COMPLETED_LENGTH = 12  # a longer text has too many positions for them


def compile_regex(option: str, expression: str, template: str) -> Callable[[str], bool]:
    """Return a search for `template` around `expression`. Rust's engine takes linear time."""
    if len(expression) > MAX_PATTERN_LENGTH:
        message = f"`{option}` is over {MAX_PATTERN_LENGTH} characters. Shorten it."
        raise InputError("bad_pattern", message)
    try:
        for regex in (expression, template.format(expression)):  # "a)(b" is valid only in a group
            validator = SchemaValidator(
                core_schema.str_schema(pattern=regex, regex_engine="rust-regex")
            )
    except SchemaError as error:
        cause = str(error).rpartition("error: ")[2].rpartition("Error: ")[2].strip(". \n")
        message = f"`{option}` is not a valid regular expression: {cause}."
        raise InputError("bad_pattern", message) from None
    return validator.isinstance_python


class NumberPattern:
    """A regular expression for the whole `text` of a number."""

    def __init__(self, expression: str) -> None:
        self._matches = compile_regex("pattern", expression, "^(?:{})$")
        self._separators = [separator for separator in PUNCTUATION if separator in expression]

    def matches_token(self, token: str) -> bool:
        return bool((parsed := parse_token(token)) and self._matches(parsed.text))

    def complete_token(self, token: str) -> str | None:
        """Return `token` with the fewest separators inserted between digits that make it match."""
        positions = [match.start() for match in re.finditer(r"(?<=\d)(?=\d)", token)]
        if len(token) > MAX_COMPLETED_LENGTH:
            return None
        for count in range(1, MAX_INSERTED_SEPARATORS + 1):
            for indices, separators in product(
                combinations(positions[::-1], count), product(self._separators, repeat=count)
            ):
                inserted = dict(zip(indices, separators, strict=True))
                completed = "".join(
                    inserted.get(index, "") + character for index, character in enumerate(token)
                )
                if self.matches_token(completed):
                    return completed
        return None


def parse_region(text: str) -> Box:
    """Parse "left,top,right,bottom"."""
    try:
        region = Box(*map(float, re.split(r"[, ]+", text.strip("[]() "))))
    except (TypeError, ValueError):
        region = Box(0, 0, 0, 0)
    if not (
        all(map(math.isfinite, region))
        and region.left < region.right
        and region.top < region.bottom
    ):
        raise InputError(
            "bad_region",
            "A region is left,top,right,bottom in pixels, such as 40,10,300,90. "
            "Left is less than right, and top less than bottom.",
        )
    return Box(*map(math.floor, region[:2]), *map(math.ceil, region[2:]))


class ReadFilters(NamedTuple):
    region: Box | None = None
    pattern: NumberPattern | None = None
    matches_caption: Callable[[str], bool] | None = None


def parse_filters(region: str | None, pattern: str | None, caption: str | None) -> ReadFilters:
    return ReadFilters(
        parse_region(region) if region else None,
        NumberPattern(pattern) if pattern else None,
        compile_regex("caption", caption, "(?i){}") if caption else None,
    )
