"""Converts an item's fields to index terms.

Both stores index the terms verbatim, and so return the same results. A term contains no ASCII
other than letters and digits, so user input is never query syntax. Terms are stored: a change to
them requires a new gallery format.

word           `qt`, `7013` or `東`: a run of letters, a run of digits, or one character of a script
               that is written without spaces
bigram         `qt·7013` or `東·京`: two consecutive words of a code or of such a script
suffixed code  `4711bk`: digits with the letters attached to them, for prefix queries
exact term     `§` and a hash of all the words of one value
"""

import re
import unicodedata
from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

import regex

from service.gallery.domain.fields import ROOT_FIELD, extract_date
from service.gallery.domain.items import Item

MIN_NUMERIC_CODE = 1000  # a smaller integer is usually a quantity, and matches only exactly
MIN_GROUPED_CODE_DIGITS = 8  # as in an ISSN or an EAN-8; 12.50 must not match 1250

# Hangul is written with spaces, but particles are attached to its nouns.
_UNSPACED = (
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\p{Line_Break=Complex_Context}]"
    r"&&[\p{L}\p{Nl}]]"
)
_UNSPACED_PATTERN = regex.compile(_UNSPACED, regex.V1)
# A run of over 64 characters is split, because both stores limit the length of a term.
_WORD_PATTERN = regex.compile(
    rf"(\d{{1,64}}|{_UNSPACED}\p{{M}}{{0,8}}|[[\p{{L}}\p{{M}}]--{_UNSPACED}]{{1,64}})", regex.V1
)
_ASCII_WORD_PATTERN = re.compile(r"([0-9]{1,64}|[A-Za-z]{1,64})")  # equivalent, and faster
_DASH_PATTERN = regex.compile(r"\p{Pd}")
_SYMBOL_PATTERN = regex.compile(r"\p{So}")  # NFKD would attach ™ to the preceding word as "TM"
# Accents, optional vowel points and invisible characters. Kana voicing marks are significant.
_IGNORED_PATTERN = regex.compile(
    r"[[\p{Mn}&&[\p{sc=Inherited}\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}]--\p{scx=Hiragana}]"
    r"\p{Default_Ignorable_Code_Point}\N{ARABIC TATWEEL}]",
    regex.V1,
)
_DIGIT_PATTERN = regex.compile(r"[^\D0-9]")
# Variants that have no Unicode decomposition: Latin, Arabic and Persian letters, and apostrophes.
_LETTER_VARIANTS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}  # noqa: RUF001
    | {"ى": "ي", "ی": "ي", "ک": "ك", "ة": "ه", "ٱ": "ا"}  # noqa: RUF001
    | dict.fromkeys("‘’ʻʼ׳״", "'")  # noqa: RUF001
)
_LETTER_JOINER_PATTERN = re.compile(r"['-](?<=[^\W\d_].)(?=[^\W\d_])")
_DIGIT_GROUPS_PATTERN = re.compile(r"[0-9](?<![0-9].)[0-9]*+(?:[-. ][0-9]++)+")


class FieldText(NamedTuple):
    """One searchable value of an item."""

    field: str
    text: str
    exact_only: bool = False  # matches only a query that equals it


def normalize_text(text: str) -> str:
    """Fold case, accents, letter variants and digit scripts."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKD", _SYMBOL_PATTERN.sub(" ", text)).casefold()
    text = _IGNORED_PATTERN.sub("", text).translate(_LETTER_VARIANTS)
    text = _DASH_PATTERN.sub("-", text)
    text = _DIGIT_PATTERN.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), text)
    return unicodedata.normalize("NFC", text)  # recomposes Hangul syllables and voiced kana


def tokenize(text: str) -> list[str]:
    """Split `text` into separators at the even indices and words at the odd indices."""
    return (_ASCII_WORD_PATTERN if text.isascii() else _WORD_PATTERN).split(text)


def iter_word_pairs(parts: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield (word, separator, next word) from the result of `tokenize`."""
    return zip(parts[1::2], parts[2::2], parts[3::2], strict=False)


def split_words(text: str) -> list[str]:
    """Return the normalized words of `text`."""
    return tokenize(normalize_text(text))[1::2]


def list_spellings(text: str) -> list[str]:
    """Return `text` normalized and, if that differs, also without its optional separators.

    The second spelling makes `obrien` match `O'Brien`, and an ISBN match with or without hyphens.
    """
    normalized = normalize_text(text)
    joined = _DIGIT_GROUPS_PATTERN.sub(_join_digit_groups, normalized)
    return list(dict.fromkeys([normalized, _LETTER_JOINER_PATTERN.sub("", joined)]))


def _join_digit_groups(match: re.Match[str]) -> str:
    digits = "".join(filter(str.isdigit, match[0]))
    return digits if len(digits) >= MIN_GROUPED_CODE_DIGITS else match[0]


def build_bigram(first: str, separator: str, second: str) -> str | None:
    """Return the bigram of two consecutive words, or None if their order is insignificant."""
    if _is_unspaced(first) or _is_unspaced(second):
        is_linked = not separator and _is_unspaced(first) and _is_unspaced(second)
    else:
        is_linked = first.isdigit() or second.isdigit()
    return f"{first}·{second}" if is_linked else None


def build_suffixed_code(first: str, separator: str, second: str) -> str | None:
    """Return the term for digits and a letter suffix, as in `4711-BK` but not in `4711 black`."""
    is_suffix = first.isdigit() and not (second.isdigit() or _is_unspaced(second))
    return first + second if is_suffix and not any(map(str.isspace, separator)) else None


def _is_unspaced(word: str) -> bool:
    return not word.isascii() and _UNSPACED_PATTERN.match(word) is not None


def build_exact_term(words: list[str]) -> str:
    return "§" + blake2b(" ".join(words).encode(), digest_size=6).hexdigest()


def iter_field_texts(item: Item) -> Iterator[FieldText]:
    """Yield the searchable values of `item`."""
    if item.label:
        yield FieldText("label", item.label)
    if item.name:
        yield FieldText("name", item.name)
        if stem := item.name.rpartition(".")[0]:
            yield FieldText("name", stem, exact_only=True)
    for key, value in item.metadata.items():
        if key == ROOT_FIELD or isinstance(value, bool):
            continue
        if isinstance(value, str):
            yield FieldText(key, extract_date(value) or value)  # a time of day is not searched for
        elif isinstance(value, list):
            yield from (FieldText(key, text) for text in value)
        elif value >= 0 and value == int(value):
            yield FieldText(key, str(int(value)), exact_only=value < MIN_NUMERIC_CODE)


def analyze_field_text(field_text: FieldText) -> set[str]:
    """Return the index terms of one value."""
    if field_text.exact_only:
        return {build_exact_term(split_words(field_text.text))}
    tokenizations = list(map(tokenize, list_spellings(field_text.text)))
    terms: set[str | None] = {build_exact_term(tokenizations[0][1::2])}
    for parts in tokenizations:
        terms.update(parts[1::2])
        for pair in iter_word_pairs(parts):
            if bigram := build_bigram(*pair):
                terms.update((bigram, build_suffixed_code(*pair)))
    return set(filter(None, terms))


def analyze_item(item: Item) -> set[str]:
    """Return the index terms of `item`."""
    return set().union(*map(analyze_field_text, iter_field_texts(item)))
