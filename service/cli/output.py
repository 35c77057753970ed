"""Output formats shared by the commands: paths, counts, aligned tables and CSV."""

import argparse
import csv
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TextIO

from model.utils.printable import to_printable

FORMULA_PREFIXES = ("=", "+", "-", "@")
NEGATIVE_NUMBER = re.compile(r"-[0-9.,]+%?")
# Python decodes each byte of a file name that is not valid UTF-8 to one of U+DC80..U+DCFF.
DECODED_TEXT = re.compile("[^\udc80-\udcff]+")


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--json", action="store_true", help="print JSON, with every field")
    group.add_argument("--csv", action="store_true", help="print CSV, for a spreadsheet")


def format_path(path: str) -> str:
    """Replace control characters, but keep non-UTF-8 bytes so that the printed path exists."""
    return DECODED_TEXT.sub(lambda match: to_printable(match[0]), path)


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` with left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


class CsvWriter:
    """Writes CSV to `stream`, by default stdout, starting with the header."""

    def __init__(self, columns: Sequence[str], stream: TextIO | None = None) -> None:
        self._columns, stream = columns, stream or sys.stdout
        self._writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        csv.writer(stream, lineterminator="\n").writerow(map(_format_cell, columns))

    def write_row(self, row: Mapping[str, object]) -> None:
        """A column that is missing from `row`, or None, becomes an empty cell."""
        self._writer.writerow(_format_cell(row.get(column)) for column in self._columns)


def _format_cell(value: object) -> object:
    """Round a float, and prefix an apostrophe to text that a spreadsheet would evaluate."""
    if isinstance(value, float):
        return round(value, 4)
    if isinstance(value, str) and not NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}" if value.lstrip().startswith(FORMULA_PREFIXES) else value
    return value
