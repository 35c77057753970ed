"""Infer the one type of a spreadsheet's column: number, date, boolean, list or text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from model.data.table import is_error_cell
from service.cli.spreadsheet.cells import is_code, is_rounded_code, parse_list, parse_number
from service.gallery.domain.dates import parse_date

CellValue = str | int | float | bool | list[str] | None
Cells = dict[int, str]  # of one column, by line

DECLARED_TYPES = ("text", "list", "number", "mdy", "dmy")  # a heading may end in one, after a colon
# In a column that is not text, the first mean an empty cell and the second an unknown value.
NULL_WORDS = {"", "-", "–", "—", "n/a", "na", "nan", "null", "none"}  # noqa: RUF001
PLACEHOLDERS = {"tbd", "tba", "tbc", "poa", "todo", "unknown", "pending", "?", "??", "???"}
BOOLEANS = {"true": True, "false": False}
CURRENCY_CODE = re.compile(r"(?<![A-Z])(USD|EUR|GBP|CHF|CAD|AUD|SEK|NOK|DKK|PLN|INR)(?![A-Z])")
ISO_DAY = re.compile(r"(19|20)\d\d-\d\d-\d\d([T ]\d\d:.*)?")
MAX_REMARK_FRACTION = 0.1  # of a typed column's cells; with more words, it may be a text column


class ParsedColumn(NamedTuple):
    type: str
    values: Mapping[int, CellValue]  # by line, without the cells that have no usable value


class AmbiguousCellError(ValueError):
    """The message continues after the cell's text. NAME in it stands for the column's name."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def parse_column(cells: Cells, declared_type: str | None, delimiter: str) -> ParsedColumn:
    """Without a `declared_type`, the type is inferred from `cells`."""
    cells = {line: unicodedata.normalize("NFC", cell.strip()) for line, cell in cells.items()}
    cells = {line: cell for line, cell in cells.items() if not is_error_cell(cell)}
    if declared_type == "list":
        return ParsedColumn("list", {line: parse_list(cell) for line, cell in cells.items()})
    if declared_type != "number":
        _reject_rounded_codes(cells)
    nulls = {line: None for line, cell in cells.items() if cell.lower() in NULL_WORDS}
    ignored_words = NULL_WORDS | PLACEHOLDERS
    filled = {line: cell for line, cell in cells.items() if cell.lower() not in ignored_words}
    if declared_type != "text" and (column := _select_parse(filled, declared_type, delimiter)):
        return ParsedColumn(column.type, {**nulls, **column.values})
    return ParsedColumn("text", {line: cell or None for line, cell in cells.items()})


def _reject_rounded_codes(cells: Cells) -> None:
    for line, cell in cells.items():
        if is_rounded_code(cell):
            raise AmbiguousCellError(
                line,
                "looks like a code that a spreadsheet has rounded. Format the column as text, "
                "enter its codes again and save it. If it is a quantity, name it 'NAME:number'.",
            )


def _select_parse(cells: Cells, declared_type: str | None, delimiter: str) -> ParsedColumn | None:
    """Return the interpretation that accepts the most cells, or None for a column of text."""
    parses = _list_parses(cells, declared_type, delimiter)
    best = max(parses, key=lambda parse: len(parse.values))
    same_type = [parse for parse in parses if parse.type == best.type]
    if not declared_type:
        _reject_impossible_dates(cells)
        if _is_text(cells, parsed_lines={line for parse in same_type for line in parse.values}):
            return None
        _reject_unparsed_cells(best, cells)
    for alternative in same_type:
        if len(alternative.values) == len(best.values):
            _reject_disagreement(best, alternative)
    return best


def _list_parses(cells: Cells, declared_type: str | None, delimiter: str) -> list[ParsedColumn]:
    def create_column(type_name: str, values: Mapping[int, CellValue]) -> ParsedColumn:
        parsed = {line: value for line, value in values.items() if value is not None}
        return ParsedColumn(type_name, parsed)

    def parse_dates(day_first: bool) -> ParsedColumn:
        return create_column("date", {line: parse_date(cells[line], day_first) for line in cells})

    if declared_type in ("mdy", "dmy"):
        return [parse_dates(day_first=declared_type == "dmy")]
    amounts = _strip_currency(cells)
    # Locales with a decimal comma delimit cells with semicolons. And money seldom has three
    # decimals, so 1.299 € may be a thousand whatever the delimiter.
    has_commas = delimiter == ";" or any("," in cell for cell in cells.values())
    numbers = [
        create_column("number", {line: parse_number(amounts[line], separator) for line in amounts})
        for separator in (".," if has_commas or amounts != cells else ".")
    ]
    if declared_type == "number":
        return numbers
    booleans = {line: BOOLEANS.get(cell.lower()) for line, cell in cells.items()}
    return [*numbers, parse_dates(False), parse_dates(True), create_column("boolean", booleans)]


def _is_text(cells: Cells, parsed_lines: set[int]) -> bool:
    """`parsed_lines` are those whose cells have the column's best other type."""
    unparsed = [cell for line, cell in cells.items() if line not in parsed_lines]
    if not unparsed:
        return not parsed_lines
    return len(parsed_lines) < max(2, len(unparsed)) or any(map(is_code, unparsed))


def _reject_impossible_dates(cells: Cells) -> None:
    """Raise for an invalid date if most `cells` are dates. Otherwise it may be a part number."""
    invalid_lines = [
        line
        for line, cell in cells.items()
        if ISO_DAY.fullmatch(cell) and not parse_date(cell, False)
    ]
    if not invalid_lines:
        return
    valid_count = sum(
        bool(parse_date(cell, False) or parse_date(cell, True)) for cell in cells.values()
    )
    if 2 * (valid_count + len(invalid_lines)) > len(cells):
        message = "is not a valid date. Correct it, or name the column 'NAME:text'."
        raise AmbiguousCellError(invalid_lines[0], message)


def _reject_unparsed_cells(column: ParsedColumn, cells: Cells) -> None:
    """A rare word, such as "ask" among prices, is a remark. With digits, it may be a value."""
    unparsed_lines = [line for line in cells if line not in column.values]
    with_digits = [line for line in unparsed_lines if re.search(r"\d", cells[line])]
    if not with_digits and len(unparsed_lines) <= MAX_REMARK_FRACTION * len(cells):
        return
    remedy = ", or 'NAME:number' to skip such cells" if column.type == "number" else ""
    raise AmbiguousCellError(
        min(with_digits or unparsed_lines),
        f"is unlike the {len(column.values):,} cells of its column that are of type "
        f"{column.type}. Correct it, or name the column 'NAME:text'{remedy}.",
    )


def _reject_disagreement(first: ParsedColumn, second: ParsedColumn) -> None:
    for line, value in first.values.items():
        if second.values.get(line) == value:
            continue
        if first.type == "date":
            raise AmbiguousCellError(
                line,
                "may begin with the month or the day. Name the column 'NAME:mdy' or 'NAME:dmy', "
                "or write its dates as 2024-03-15.",
            )
        raise AmbiguousCellError(
            line,
            "may have decimals or thousands. Save the column with no thousands separator and with "
            "more or fewer than three decimals, or name it 'NAME:text'.",
        )


def _strip_currency(cells: Cells) -> Cells:
    """Strip only the most common currency, so that an amount in another does not parse."""
    text = "\n".join(cells.values())
    currencies = Counter(CURRENCY_CODE.findall(text))
    symbols = sorted(symbol for symbol in set(text) if unicodedata.category(symbol) == "Sc")
    currencies.update({symbol: text.count(symbol) for symbol in symbols})
    if not currencies:
        return cells
    ((currency, _),) = currencies.most_common(1)
    return {line: cell.replace(currency, "").strip() for line, cell in cells.items()}
