"""Join the rows of a table to the images of a directory."""

import json
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from model.data.files import DirectoryScan, report_skipped
from model.data.table import Sheet, read_sheet
from model.errors import ClipserveError
from model.utils.printable import to_printable
from service.cli.spreadsheet.columns import (
    DECLARED_TYPES,
    AmbiguousCellError,
    CellValue,
    ParsedColumn,
    parse_column,
)
from service.cli.spreadsheet.lookup import ImageLookup, has_image_suffix
from service.gallery.domain.fields import MAX_METADATA_BYTES, ROOT_FIELD

RESERVED_FIELDS = (ROOT_FIELD, "path")
DEFAULT_TYPES = {"label": "text", "tags": "list"}  # by field name

Matches = dict[int, dict[str, list[str]]]  # as `ImageLookup.match_column` returns them


@dataclass(frozen=True)
class JoinedTable:
    file: Path
    # By the image's relative path. None removes a field, and an omitted field is left unchanged.
    rows: dict[str, dict[str, CellValue]]
    column_descriptions: list[str]
    unmatched_names: list[str]
    unusable_cells: list[str]

    def print_report(self) -> None:
        columns = to_printable(", ".join(self.column_descriptions))
        print(f"Metadata for {len(self.rows):,} images: {columns}", file=sys.stderr)
        report_skipped("names that match no image in the directory", self.unmatched_names)
        report_skipped("cells with no usable value, which change nothing", self.unusable_cells)


def join_table(file: Path, scan: DirectoryScan) -> JoinedTable:
    sheet = read_sheet(file, _has_two_headings, "at least two columns", require_path_column=False)
    sheet = _skip_group_headings(sheet)
    key_column, matches = _select_key_column(sheet, file, scan)
    # A row of units or totals is no evidence of a column's type.
    data_lines = {
        line
        for line, names in matches.items()
        for name, paths in names.items()
        if paths or has_image_suffix(name) or re.fullmatch(r"\S*\d\S*", name)
    }
    columns, unusable_cells = _parse_columns(sheet, key_column, data_lines, file)
    rows: dict[str, dict[str, CellValue]] = {}
    first_lines: dict[str, int] = {}
    unmatched_names = []
    for line, names in matches.items():
        row = _build_row(columns, line, file)
        unmatched_names += [f"line {line}: {name}" for name, paths in names.items() if not paths]
        for path in (path for paths in names.values() for path in paths):
            first_line = first_lines.setdefault(path, line)
            if rows.setdefault(path, row) != row:
                raise ClipserveError(
                    f"Lines {first_line} and {line} of {file} differ, and both are for "
                    f"{to_printable(path)}. Keep one row for each image."
                )
    descriptions = [f"{name} ({column.type})" for name, column in columns.items()]
    if key_column != sheet.path_column:
        descriptions.append(f"joined by {sheet.headings[key_column].strip()}")
    return JoinedTable(file.resolve(), rows, descriptions, unmatched_names, unusable_cells)


def _has_two_headings(headings: list[str]) -> bool:
    return _count_filled(headings) >= 2


def _skip_group_headings(sheet: Sheet) -> Sheet:
    """A title, or merged cells above the columns, leave blanks where the next line has names."""
    while sheet.path_column is None and sheet.rows:
        cells = sheet.rows[0][1]
        is_fuller = _count_filled(cells) > _count_filled(sheet.headings)
        if not is_fuller or any(re.match(r"\W*\d|.*\d{3}", cell) for cell in cells):
            break
        sheet = replace(sheet, headings=cells, rows=sheet.rows[1:])
    return sheet


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _select_key_column(sheet: Sheet, file: Path, scan: DirectoryScan) -> tuple[int, Matches]:
    """Return the path column if it names an image, or else the column that names the most."""
    lookup = ImageLookup(scan, file.parent)

    def match_column(index: int) -> Matches:
        cells = {line: row[index] for line, row in sheet.rows}
        return lookup.match_column(cells, is_path_column=index == sheet.path_column)

    def map_paths_to_lines(matches: Matches) -> dict[str, int]:
        return {
            path: line for line in matches for paths in matches[line].values() for path in paths
        }

    path_column = sheet.path_column
    if path_column is not None and map_paths_to_lines(matches := match_column(path_column)):
        return path_column, matches
    joins = [map_paths_to_lines(match_column(index)) for index in range(len(sheet.headings))]
    best = max(range(len(joins)), key=lambda index: len(joins[index]))
    if not joins[best]:
        raise ClipserveError(
            f"No row of {file} names an image in {scan.root}. A column should hold paths, file "
            f"names, URLs, or names without their suffix, such as {to_printable(scan.images[0])}."
        )
    for index, join in enumerate(joins):
        if len(join) == len(joins[best]) and join != joins[best]:
            raise ClipserveError(
                f"The columns {sheet.headings[best]!r} and {sheet.headings[index]!r} of {file} "
                "both match file names. Add a column 'image' with the right ones."
            )
    return best, match_column(best)


def _parse_columns(
    sheet: Sheet, key_column: int, lines: set[int], file: Path
) -> tuple[dict[str, ParsedColumn], list[str]]:
    """Return the columns by field name, and a description of each cell with no usable value."""
    columns: dict[str, ParsedColumn] = {}
    unusable_cells = []
    for index, heading in enumerate(sheet.headings):
        name, declared_type = _split_heading(heading)
        if index == sheet.path_column or not name:
            continue
        if name in columns or name in RESERVED_FIELDS:
            cause = "twice" if name in columns else "that clipserve fills itself"
            raise ClipserveError(f"{file} has a column {name!r} {cause}. Rename it.")
        if index == key_column:
            declared_type = declared_type or "text"  # a code, even if it has only digits
        cells = {line: row[index] for line, row in sheet.rows if line in lines}
        try:
            columns[name] = parse_column(cells, declared_type, sheet.delimiter)
            if re.search(r"^taken$|(?<![a-z])date(?![a-z])", name.lower()):
                _reject_serial_dates(columns[name])
        except AmbiguousCellError as error:
            message = str(error).replace("NAME", to_printable(name))
            raise ClipserveError(
                f"Line {error.line} of {file}: {cells[error.line][:80]!r} {message}"
            ) from None
        unusable_cells += [
            f"line {line}, {name}: {cell[:80]}"
            for line, cell in cells.items()
            if line not in columns[name].values
        ]
    return columns, unusable_cells


def _build_row(columns: dict[str, ParsedColumn], line: int, file: Path) -> dict[str, CellValue]:
    row = {name: values[line] for name, (_, values) in columns.items() if line in values}
    if row.get("taken", "") is None:
        del row["taken"]  # an empty cell leaves the date from EXIF
    if (size := len(json.dumps(row, ensure_ascii=False).encode())) > MAX_METADATA_BYTES:
        raise ClipserveError(
            f"Line {line} of {file} has {size:,} bytes, over the limit of {MAX_METADATA_BYTES:,}."
        )
    return row


def _split_heading(heading: str) -> tuple[str, str | None]:
    """Return a field's name, and its type if the heading or the name determines it."""
    name, *declared = re.split(rf"\s*:({'|'.join(DECLARED_TYPES)})$", " ".join(heading.split()))
    name = name.lower() if name.lower() in DEFAULT_TYPES else name
    return name, declared[0] if declared else DEFAULT_TYPES.get(name)


def _reject_serial_dates(column: ParsedColumn) -> None:
    """A spreadsheet stores 2024-03-15 as 45366, and saves that from a cell with no date format."""
    for line, value in column.values.items():
        if isinstance(value, int | float) and 10_000 <= value < 100_000:
            remedy = "Format the column as dates and save it again, or name it 'NAME:text'."
            raise AmbiguousCellError(line, f"is a spreadsheet's count of days. {remedy}")
