"""Parses one token into a number. Pure functions of text, which know nothing of pixels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

LowConfidenceReason = Literal["digit", "mark", "letters", "rival"]

MAX_INTEGER_DIGITS = 12  # a longer run with no separator is a barcode or an account number
_CURRENCY_CODES = (
    "AED|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|MXN|MYR|NOK|NZD|PHP|PLN"
    "|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|USD|VND|ZAR|RM|Rp|Rs|S?Fr|[Kk]r|zł|Kč"
)
CURRENCY = rf"(?:(?<![^\W\d])(?:{_CURRENCY_CODES})(?![^\W\d])\.?|[A-Z]{{0,2}}\$|[¢-¥₠-⃀฿円元])"
_UNIT = re.compile(r"(?i:[kmc]?[gl]|[kmc]m|[km]?wh?|lbs?|oz|pcs?|hrs?|min|x|°[cf]?)|[mh]|/.*")
_MAGNITUDE = re.compile(r"[kKMB]|m|mn|bn|Mio")
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), ord("\N{MINUS SIGN}")], "-")
_APOSTROPHES = dict.fromkeys([0x60, 0xB4, 0x2018, 0x2019, 0x2BC], "'")
_PARTS = re.compile(r"(\D*?)((?:(?<![\w.,])[.,])?\d(?:.*\d)?)(\D*)")
_CONFUSABLE_LETTER = re.compile(
    r"""[BDIOQSZlo]\d | \d(?<![.,]\d\d)[.,]?[BCDIOQSZlo]   # but 4.35S has a tax code
    | [A-Za-z][01](?!\d) | (?<![\d.,])[01]{1,2}[A-TY-Z]""",
    re.VERBOSE,
)
_LETTER = re.compile(r"[^\W\d_²³]")


class ParsedToken(NamedTuple):
    text: str  # the digits, with the separators, signs and brackets that belong to them
    value: str | None  # a plain decimal; None for an identifier, a date or an ambiguous token
    ambiguity: LowConfidenceReason | None
    decimal_separator: str | None  # that the token proves the document to use


def normalize_character(character: str) -> str:
    """Map a dash, an apostrophe, a full-width form or any script's digit to ASCII."""
    if "\N{FULLWIDTH EXCLAMATION MARK}" <= character <= "\N{FULLWIDTH TILDE}":
        return unicodedata.normalize("NFKC", character)
    if character.isdecimal():
        return str(int(character))
    return character.translate(_DASHES | _APOSTROPHES)


def extract_digits(text: str) -> str:
    return re.sub(r"\D", "", text)


@lru_cache(4096)
def parse_token(token: str, decimal_separator: str | None = None) -> ParsedToken | None:
    """Return the number in `token`, or None if it has no digit.

    `decimal_separator` is the document's, if known. It decides whether 1,234 is 1234 or 1.234.
    """
    if not (parts := _PARTS.fullmatch(re.sub(rf"(?<!\d){CURRENCY}|{CURRENCY}(?!\d)", "", token))):
        return None
    prefix, body, suffix = parts[1].replace(" ", ""), parts[2], parts[3].replace(" ", "")
    values = {separator: _parse_decimal(body, separator) for separator in ".,"}
    valid_separators = [separator for separator, value in values.items() if value]
    proven_separator = valid_separators[0] if len(valid_separators) == 1 else None
    value = values.get(proven_separator or decimal_separator or "")
    if values["."] == values[","]:
        value = values["."]

    text = re.sub(r"[^-\d.,:/()+]", "", body) + "%" * suffix.startswith("%")
    is_identifier = _is_identifier(prefix, body, suffix, has_currency=parts[0] != token)
    text, is_negative = _apply_sign(text, prefix, suffix)
    ambiguity = _find_ambiguity(body, bool(valid_separators), decimal_separator)
    is_bracketed_rate = re.fullmatch(r"\([\d.,]+%\)", text)  # "Tax (8.25%)" is not negative
    if is_identifier or ambiguity or is_bracketed_rate:
        return ParsedToken(text, None, ambiguity, None)
    return ParsedToken(text, value and "-" * is_negative + value, None, proven_separator)


def has_confusable_letter(token: str) -> bool:
    """Return whether a recognizer may have swapped a letter and a digit, as in 35.0C or Te1."""
    return bool(_CONFUSABLE_LETTER.search(re.sub(CURRENCY, "", token)))


def infer_decimal_separator(tokens: Iterable[str]) -> str | None:
    """Return the separator that over two thirds of the decisive `tokens` use, if there is one."""
    counts = Counter(parsed.decimal_separator for parsed in map(parse_token, tokens) if parsed)
    return "." if counts["."] > 2 * counts[","] else "," if counts[","] > 2 * counts["."] else None


def _parse_decimal(body: str, separator: str) -> str | None:
    """Return `body` as a plain decimal, if it is well-formed with this decimal separator."""
    group = "[,'\\s]" if separator == "." else "[.'\\s]"
    grouped = rf"[1-9]\d{{0,2}}(?P<group>{group})\d{{3}}(?:(?P=group)\d{{3}})*"
    indian = r"[1-9]\d?(?:,\d\d)+,\d{3}"
    pattern = rf"(?P<integer>\d*|{grouped}|{indian})(?:[{separator}] ?(?P<fraction>\d+))?"
    if not (match := re.fullmatch(pattern, body)):
        return None
    integer = extract_digits(match["integer"]).lstrip("0") or "0"
    return f"{integer}.{match['fraction']}" if match["fraction"] else integer


def _is_identifier(prefix: str, body: str, suffix: str, has_currency: bool) -> bool:
    """Return whether the token is a code, or has a suffix such as M that scales its value."""
    if _LETTER.search(prefix) or "#" in prefix:
        return True
    if body.isdigit() and (len(body) > MAX_INTEGER_DIGITS or re.match(r"0\d", body)):
        return True
    suffix = suffix.strip("%().,:;*")
    if _MAGNITUDE.fullmatch(suffix) and (has_currency or suffix in "kKM"):
        return True
    has_tax_code = re.search(r"[.,]\d\d$", body) and re.fullmatch(r"-?[A-Za-z]{1,3}", suffix)
    return bool(_LETTER.search(suffix) and not (has_tax_code or _UNIT.fullmatch(suffix)))


def _apply_sign(text: str, prefix: str, suffix: str) -> tuple[str, bool]:
    """Return `text` with its sign or brackets, and whether they make it negative."""
    if _LETTER.search(prefix):  # the dash of C-4471 is a hyphen
        return text, False
    sign = match[1] if (match := re.search(r"(?<!-)([-+])\(?$", prefix)) else ""
    if "(" in prefix and ")" in text:  # an area code
        return f"{sign}({text}", False
    if "(" in prefix and re.match(r"%?\)", suffix):
        return f"({sign}{text})", sign != "+"
    tax_code = "[A-Z]{0,2}" if re.search(r"[.,]\d\d$", text) else ""
    if not sign and (match := re.fullmatch(rf"%?([-+]){tax_code}[.,;]?", suffix)):
        return text + match[1], match[1] == "-"
    return sign + text, sign == "-"


def _find_ambiguity(
    body: str, is_decimal: bool, decimal_separator: str | None
) -> LowConfidenceReason | None:
    if _LETTER.search(body):
        return "letters"
    if ", " in body:  # a decimal comma in a monospace font, or a list
        return None if decimal_separator == "," else "mark"
    if body.count(" ") == 1:  # a thousands separator, two columns, or a faded decimal point
        return None if is_decimal and ("," in body or decimal_separator == ",") else "mark"
    if len(body.split()) == 2 and not is_decimal:  # the same with a no-break space
        return "mark"
    return "mark" if re.search(r"[^-\d.,:/()+'\s]|[.,]{2}", body) else None
