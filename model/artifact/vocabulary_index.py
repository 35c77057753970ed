"""Prunes a large BPE vocabulary to the tokens of a few texts, through a cached SQLite index.

Parsing SigLIP 2's tokenizer takes two seconds, which is half of a `search` command. BPE produces
only substrings of its input, so a tokenizer with just those tokens and merges gives the same ids.
"""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from model.errors import ClipserveError
from model.utils.cache import get_cache_directory
from model.utils.files import write_atomically

MIN_DEFINITION_BYTES = 4 << 20  # a smaller tokenizer.json is parsed quickly enough
# Beyond these, parsing the complete tokenizer once is faster.
MAX_LOOKUPS, MAX_LOOKUP_CHARS = 50, 1000
SPACE_MARKER = "\N{LOWER ONE EIGHTH BLOCK}"
SUPPORTED_NORMALIZER = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARKER}
SCHEMA = """
CREATE TABLE template (definition TEXT, max_token_length INTEGER);  -- no row if unsupported
CREATE TABLE tokens (token TEXT PRIMARY KEY, id INTEGER) WITHOUT ROWID;
CREATE TABLE merges (rank INTEGER PRIMARY KEY, token_id INTEGER, left_length INTEGER);
"""


class VocabularyIndex:
    def __init__(self, definition: bytes, cache_key: str) -> None:
        self._definition, self._cache_key = definition, cache_key
        self._lookup_count = 0

    def prune_definition(self, texts: Sequence[str]) -> str | None:
        """Return a tokenizer.json that is exact for `texts`, or None to use the complete one."""
        self._lookup_count += 1
        if self._lookup_count > MAX_LOOKUPS or sum(map(len, texts)) > MAX_LOOKUP_CHARS:
            return None
        with suppress(OSError, ClipserveError):  # a read-only cache costs only time
            path = get_cache_directory("vocabularies") / f"{self._cache_key}.sqlite3"
            try:
                if not path.exists():
                    _write_index(self._definition, path)
                with closing(sqlite3.connect(path)) as db:
                    return _select_definition(db, texts)
            except (sqlite3.Error, ValueError, KeyError):  # a corrupt index or definition
                path.unlink(missing_ok=True)
        return None


def _select_definition(db: sqlite3.Connection, texts: Sequence[str]) -> str | None:
    if not (template := db.execute("SELECT * FROM template").fetchone()):
        return None
    definition, max_token_length = json.loads(template[0]), template[1]
    substrings = {
        text[start : start + length].replace(" ", SPACE_MARKER)
        for text in texts
        for start in range(len(text))
        for length in range(1, max_token_length + 1)
    }
    select = """SELECT id, rank, left_length FROM tokens LEFT JOIN merges ON token_id = id
        WHERE token = ?"""
    model, merges_by_rank = definition["model"], {}
    for token in substrings:
        for token_id, rank, left_length in db.execute(select, [token]):
            model["vocab"][token] = token_id
            if rank is not None:
                merges_by_rank[rank] = token[:left_length], token[left_length:]
    model["merges"] = [merges_by_rank[rank] for rank in sorted(merges_by_rank)]
    return json.dumps(definition)


def _write_index(definition_json: bytes, path: Path) -> None:
    with write_atomically(path) as temporary_path, closing(sqlite3.connect(temporary_path)) as db:
        db.executescript(SCHEMA)
        definition = json.loads(definition_json)
        if not _is_supported(definition):
            return
        model = definition["model"]
        vocabulary, merges = model["vocab"], model["merges"]
        # These can appear in the output without being substrings of the text.
        fixed_tokens = [token["content"] for token in definition["added_tokens"]]
        fixed_tokens += [model["unk_token"], *(f"<0x{byte:02X}>" for byte in range(256))]
        model["vocab"] = {token: vocabulary[token] for token in fixed_tokens if token in vocabulary}
        model["merges"] = []
        with db:
            template = json.dumps(definition), max(map(len, vocabulary))
            db.execute("INSERT INTO template VALUES (?, ?)", template)
            db.executemany("INSERT INTO tokens VALUES (?, ?)", sorted(vocabulary.items()))
            rows = ((vocabulary[left + right], len(left)) for left, right in merges)
            db.executemany("INSERT INTO merges (token_id, left_length) VALUES (?, ?)", rows)
            db.execute("CREATE INDEX merges_by_token ON merges (token_id)")


def _is_supported(definition: dict[str, Any]) -> bool:
    """Return whether a token is always a substring of the text, once spaces are replaced."""
    model = definition["model"]
    return (
        model["type"] == "BPE"
        and not (model["continuing_subword_prefix"] or model["end_of_word_suffix"])
        and definition["normalizer"] == SUPPORTED_NORMALIZER
        and (not definition["pre_tokenizer"] or definition["pre_tokenizer"]["type"] == "Split")
        # Any other added token takes its id from the size of the vocabulary.
        and all(token["content"] in model["vocab"] for token in definition["added_tokens"])
    )
