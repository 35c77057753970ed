"""Parses a search query into term queries, and locates its tokens in the results."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from service.gallery.domain.filters import TermQuery
from service.gallery.domain.items import Item
from service.gallery.text.analyzer import (
    analyze_field_text,
    build_bigram,
    build_exact_term,
    build_suffixed_code,
    iter_field_texts,
    iter_word_pairs,
    list_spellings,
    split_words,
    tokenize,
)

MIN_PREFIX_CHARS = 3  # of a code that matches as a prefix


class Token(NamedTuple):
    """A part of a query between spaces. It matches completely or not at all."""

    text: str  # its words, concatenated
    term_query: TermQuery


class ParsedQuery:
    """A query's words, and the terms that an item needs to match it."""

    def __init__(self, query: str) -> None:
        self.words = split_words(query)
        spellings = list_spellings(query) if self.words else []
        self._exact_terms = [build_exact_term(split_words(spelling)) for spelling in spellings]
        self._token_lists = [_parse_tokens(spelling) for spelling in spellings]
        self._token_lists += [
            [*tokens[:-1], prefix_token]
            for spelling, tokens in zip(spellings, self._token_lists, strict=True)
            if (prefix_token := _parse_prefix_token(spelling.split()[-1]))
        ]

    def iter_full_match_queries(self) -> Iterator[TermQuery]:
        """Yield a query for each tier of full matches: exact value, all tokens, code prefix."""
        for term in self._exact_terms:
            yield TermQuery(frozenset([term]))
        for tokens in self._token_lists:
            required = frozenset[str]().union(*(token.term_query.required for token in tokens))
            yield TermQuery(required, tokens[-1].term_query.prefix)

    def find_highlights(self, item: Item) -> dict[str, list[str]]:
        """Return each field of `item` that matches a token, with the matching substrings."""
        tokens = dict.fromkeys(token for tokens in self._token_lists for token in tokens)
        highlights: dict[str, list[str]] = {}
        for field_text in iter_field_texts(item):
            field, text, _ = field_text
            characters = "".join(split_words(text))
            if not (candidates := [token for token in tokens if token.text in characters]):
                continue  # which avoids the analysis of most values
            terms = analyze_field_text(field_text)
            if not terms.isdisjoint(self._exact_terms):
                highlights.setdefault(field, []).append(text)
            elif matching := [token for token in candidates if token.term_query.matches(terms)]:
                highlights.setdefault(field, []).extend(_find_substrings(text, matching))
        return {field: list(dict.fromkeys(texts)) for field, texts in highlights.items()}


def _parse_tokens(spelling: str) -> list[Token]:
    tokenizations = map(tokenize, spelling.split())
    return [_create_token(parts) for parts in tokenizations if len(parts) > 1]


def _create_token(parts: list[str]) -> Token:
    words = parts[1::2]
    bigrams = filter(None, (build_bigram(*pair) for pair in iter_word_pairs(parts)))
    return Token("".join(words), TermQuery(frozenset([*words, *bigrams])))


def _parse_prefix_token(text: str) -> Token | None:
    """Return `text` as the beginning of a code, or None if it cannot be one."""
    parts = tokenize(text)
    if len(characters := "".join(parts[1::2])) < MIN_PREFIX_CHARS:
        return None
    last_word = parts[-2]
    prefix = last_word if last_word.isdigit() else None
    if len(parts) > 3:
        build_term = build_bigram if prefix else build_suffixed_code
        prefix = build_term(*parts[-4:-1]) or prefix
    if not prefix:
        return None
    return Token(characters, _create_token(parts[:-2]).term_query._replace(prefix=prefix))


def _find_substrings(text: str, tokens: list[Token]) -> Iterator[str]:
    """Yield each sequence of words in `text`, as written, that spells one of `tokens`."""
    parts = tokenize(text)
    # Both sides are decomposed, since `text` may have Hangul syllables as separate jamo.
    words = [unicodedata.normalize("NFD", "".join(split_words(word))) for word in parts[1::2]]
    characters, offsets = "".join(words), list(accumulate(map(len, words), initial=0))
    for token in tokens:
        target = unicodedata.normalize("NFD", token.text)
        for match in re.finditer(re.escape(target), characters):
            start, end = bisect_left(offsets, match.start()), bisect_left(offsets, match.end())
            is_end_valid = token.term_query.prefix or offsets[end] == match.end()
            if offsets[start] == match.start() and is_end_valid:
                yield "".join(parts[2 * start + 1 : 2 * end])
