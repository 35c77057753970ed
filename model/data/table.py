"""A CSV or TSV of image paths and captions, in the forms that spreadsheets and scripts write."""

import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PureWindowsPath
from string import digits
from typing import NamedTuple

from model.data.files import IMAGE_SUFFIXES
from model.errors import ClipserveError

# Column names in lower case and without separators, in order of preference.
PATH_NAMES = ["filepath", "imagepath", "imgpath", "path", "filename", "imagefile", "file"]
PATH_NAMES += ["image", "imagename", "img", "photo", "picture"]
CAPTION_NAMES = ["caption", "captions", "text", "title", "description", "comment", "sentence"]
CLASS_NAMES = ["label", "class", "classname", "category"]
DELIMITERS = ",\t;|"
MAX_HEADER_LINE = 20
# The values of failed formulas in Excel, Google Sheets and LibreOffice, in several locales.
ERROR_CELL = re.compile(
    r"#(DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC|ERROR|BEZUG|WERT|ZAHL|VALEUR|¡?VALOR|¡REF|¡DIV/0)!"
    r"|#(NAME|NOM|¿NOMBRE)\?|#(N/A|N/D|NV)|#{3,}|Err:\d{3}"
)


@dataclass(frozen=True)
class Sheet:
    """The header and the raw cells of a table."""

    headings: list[str]
    delimiter: str
    path_column: int | None  # None if no heading is in PATH_NAMES
    rows: list[tuple[int, list[str]]]  # each with the number of its first line


@dataclass(frozen=True)
class ImageTable:
    texts: dict[str, tuple[str, ...]]  # by image path
    has_classes: bool
    incomplete_lines: list[int]


class Header(NamedTuple):
    line: int
    delimiter: str
    headings: list[str]
    path_column: int | None


def read_table(file: Path, *, require_text: bool = True) -> ImageTable:
    """Read each image's captions or classes. `require_text` drops the rows that have none."""
    if require_text:
        sheet = read_sheet(file, _find_text_name, "a text column (caption, title, text or label)")
    else:
        sheet = read_sheet(file, bool, "optionally a text column")
    assert sheet.path_column is not None
    text_name = _find_text_name(sheet.headings)
    # Several columns match if they are numbered, as caption_1 and caption_2 are.
    headings = map(_normalize_heading, sheet.headings)
    text_columns = [index for index, heading in enumerate(headings) if heading == text_name]
    texts_by_name: dict[str, list[str]] = {}
    incomplete_lines = []
    for line, cells in sheet.rows:
        name = cells[sheet.path_column].strip()
        texts = [" ".join(cells[column].split()) for column in text_columns]
        texts = [text for text in texts if text and not is_error_cell(text)]
        if name and (texts or not require_text):
            texts_by_name.setdefault(name, []).extend(texts)
        else:
            incomplete_lines.append(line)
    if not texts_by_name:
        expected = "both an image and a text" if require_text else "an image"
        raise ClipserveError(f"{file} has no row with {expected}.")
    directory = file.parent
    bases = [directory, directory / "images", directory / "Images", Path()]
    resolve_path = create_path_resolver(texts_by_name, bases)
    texts_by_path: dict[str, tuple[str, ...]] = {}
    for name, texts in texts_by_name.items():
        path = resolve_path(name)
        texts_by_path[path] = tuple(dict.fromkeys([*texts_by_path.get(path, ()), *texts]))
    return ImageTable(texts_by_path, text_name in CLASS_NAMES, incomplete_lines)


def read_sheet(
    file: Path,
    is_valid_header: Callable[[list[str]], object],
    expected_columns: str,
    *,
    require_path_column: bool = True,
) -> Sheet:
    """Read the rows below the first line that names an image column and `is_valid_header`.

    Without `require_path_column`, a table with no such line uses its first valid header.
    `expected_columns` describes `is_valid_header` in the error message.
    """
    try:
        with file.open(encoding="utf-8-sig", newline="") as stream:
            lines = [stream.readline(csv.field_size_limit()) for _ in range(MAX_HEADER_LINE)]
            header = _find_header(lines, is_valid_header)
            if not header or (require_path_column and header.path_column is None):
                image_column = "an image column (image, filepath or file_name) and "
                first_line = next(filter(None, map(str.strip, lines)), "")
                raise ClipserveError(
                    f"{file} needs a header that names {image_column * require_path_column}"
                    f"{expected_columns}. It starts with {first_line[:80]!r}."
                )
            stream.seek(0)
            rows = list(_parse_rows(islice(stream, header.line, None), header, file))
    except UnicodeDecodeError:
        raise ClipserveError(f'{file} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    return Sheet(header.headings, header.delimiter, header.path_column, rows)


def is_error_cell(cell: str) -> bool:
    return bool(ERROR_CELL.fullmatch(cell))


def _normalize_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower()).rstrip(digits)


def _find_text_name(headings: list[str]) -> str | None:
    names = set(map(_normalize_heading, headings))
    return next((name for name in CAPTION_NAMES + CLASS_NAMES if name in names), None)


def _find_header(lines: list[str], is_valid: Callable[[list[str]], object]) -> Header | None:
    """Try each delimiter on each line. Prefer the first valid header that has a path column."""
    first_valid_header = None
    for line, text in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            if not is_valid(cells):
                continue
            names = list(map(_normalize_heading, cells))
            if path_name := next((name for name in PATH_NAMES if name in names), None):
                return Header(line, delimiter, cells, names.index(path_name))
            first_valid_header = first_valid_header or Header(line, delimiter, cells, None)
    return first_valid_header


def _parse_rows(
    lines: Iterable[str], header: Header, file: Path
) -> Iterator[tuple[int, list[str]]]:
    """Yield the non-blank rows, each with the number of its first line."""
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    suffixes, delimiter = "|".join(map(re.escape, IMAGE_SUFFIXES)), re.escape(header.delimiter)
    # After an unclosed quote, a cell contains the following rows, with their delimiters and paths.
    embedded_row = re.compile(rf"[\r\n](?=.*{delimiter}).*({suffixes})({delimiter}|$)", re.I)
    line, width = header.line + 1, len(header.headings)
    try:
        for cells in reader:
            if any(map(embedded_row.search, cells)):
                raise csv.Error
            if "".join(cells[width:]).strip():
                raise ClipserveError(
                    f"Line {line} of {file} has {len(cells)} cells, and the header {width}. "
                    f'Put "quotes" around a text that contains {header.delimiter!r}.'
                )
            if "".join(cells).strip():
                yield line, cells + [""] * (width - len(cells))
            line = header.line + reader.line_num + 1
    except csv.Error:
        raise ClipserveError(
            f"Line {line} of {file} opens a quote that does not close at the end of its cell. "
            'Put "quotes" around the whole text, and double any inside it.'
        ) from None


def create_path_resolver(names: Iterable[str], bases: list[Path]) -> Callable[[str], str]:
    """Return a function from a table's paths to files, using the base that resolves the most.

    A path with a Windows drive may lose its leading directories, since the data was copied from
    another machine.
    """
    sample_names = list(islice(names, 200))

    def resolve_path(base: str, dropped_part_count: int, name: str) -> str:
        name = name.replace("\\", "/")
        if dropped_part_count and (windows_path := PureWindowsPath(name)).drive:
            name = "/".join(windows_path.parts[dropped_part_count:])
        return os.path.normpath(os.path.join(base, name))  # noqa: PTH118 (Path is slower)

    def count_existing_files(resolve: Callable[[str], str]) -> int:
        return sum(map(os.path.isfile, set(map(resolve, sample_names))))

    depth = max((len(PureWindowsPath(name).parts) for name in sample_names), default=1)
    resolvers = [
        partial(resolve_path, str(base), count) for base in bases for count in range(min(depth, 32))
    ]
    return max(resolvers, key=count_existing_files)
