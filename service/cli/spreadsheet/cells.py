"""Parse one cell of a spreadsheet as a number or a list. None means that it is not one."""

import re
import unicodedata

MAX_EXACT_DIGITS = 15  # a longer run of digits is a code, which a float would round


def parse_number(cell: str, decimal_separator: str) -> int | float | None:
    """Codes such as 007, 12E4 or +4930123 are not numbers."""
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)  # accounting notations of a negative
    group_separator = "[ '" + ("," if decimal_separator == "." else ".") + "]"
    integer = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:{group_separator}\d{{3}})+(?![eE])"
    pattern = rf"(-?)({integer})?(?:[{decimal_separator}](\d+))?([eE][-+]\d\d?)?"
    match = re.fullmatch(pattern, text, re.ASCII)
    if not (match and (match[2] or match[3])):
        return None
    sign, digits, fraction, exponent = match.groups("")
    if len(digits := re.sub(group_separator, "", digits)) > MAX_EXACT_DIGITS:
        return None
    if fraction or exponent:
        return float(f"{sign}{digits}.{fraction}{exponent}")
    return int(sign + digits)


def is_code(cell: str) -> bool:
    """Match digits that a number would corrupt: a postcode, a barcode, a telephone number."""
    return bool(re.fullmatch(rf"0\d+|\+\d{{7,}}|\d{{{MAX_EXACT_DIGITS + 1},}}", cell))


def is_rounded_code(cell: str) -> bool:
    """A spreadsheet displays 4006381333931 as 4.00638E+12, and saves what it displays."""
    match = re.fullmatch(r"[1-9](?:[.,](\d+))?[eE]\+(\d\d)", cell)
    return bool(match and int(match[2]) > max(10, len(match[1] or "")))


def parse_list(cell: str) -> list[str] | None:
    padding = " \t\u00a0•"
    if cell.startswith(("['", '["', "[]")) and cell.endswith("]"):  # a Python or JSON literal
        cell, padding = cell[1:-1], padding + "'\""
    parts = (part.strip(padding) for part in re.split(r"[|;,\r\n]", cell))
    return list(filter(None, parts)) or None
