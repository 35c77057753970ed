"""Converts texts to padded token ids, with the tokenizer.json of a model directory."""

import html
import string
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import tokenizers
from numpy.typing import NDArray
from tokenizers import normalizers, pre_tokenizers

from model.artifact.config import TextCleaning, TokenizerConfig

MAX_CACHED_WORDS, MAX_CACHED_WORD_LENGTH = 8192, 24
CHARS_PER_TOKEN = 4  # an initial estimate, which sets how much of a long text is tokenized


class TokenBatch(NamedTuple):
    ids: NDArray[np.int64]  # [texts, length]
    truncated: list[bool]
    counts: list[int]  # of each text's tokens, excluding padding


class Tokenizer:
    def __init__(self, definition: str, config: TokenizerConfig, lowercase: bool = False) -> None:
        self.definition, self.config, self.lowercase = definition, config, lowercase
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_padding()
        self._backend.enable_truncation(config.context_length)
        # "<pad>" in a user's text is not a special token.
        self._backend.encode_special_tokens = True

    def __call__(self, texts: Sequence[str]) -> TokenBatch:
        texts = normalize_texts(texts, self.config, self.lowercase)
        rows, truncated = zip(*map(self._encode, texts), strict=True)
        config, counts = self.config, list(map(len, rows))
        length = config.context_length if config.pad_to_context else max(counts)
        padded = [row + [config.pad_id] * (length - len(row)) for row in rows]
        return TokenBatch(np.array(padded, np.int64), list(truncated), counts)

    def _encode(self, text: str) -> tuple[list[int], bool]:
        encoding = self._encode_prefix(text, add_special_tokens=True)
        return encoding.ids, bool(encoding.overflowing)

    def _encode_prefix(self, text: str, *, add_special_tokens: bool) -> tokenizers.Encoding:
        """Tokenize only a prefix of `text` that fills the context twice.

        That margin keeps the truncation from changing any token within the context.
        """
        length = CHARS_PER_TOKEN * self.config.context_length
        if len(text) <= length:
            return self._backend.encode(text, add_special_tokens=add_special_tokens)
        while True:
            # Unlike `encode`, this releases the GIL.
            (encoding,) = self._backend.encode_batch(
                [text[:length]], add_special_tokens=add_special_tokens
            )
            if length >= len(text) or len(encoding.overflowing) > 1:
                return encoding
            length *= 2


def normalize_texts(
    texts: Sequence[str], config: TokenizerConfig, lowercase: bool
) -> Sequence[str]:
    """Apply the normalization that precedes a tokenizer.json's own."""
    if lowercase:
        texts = [text.lower() for text in texts]
    if config.cleaning:
        texts = [_clean_text(text, config.cleaning) for text in texts]
    return texts


def _clean_text(text: str, cleaning: TextCleaning) -> str:
    import ftfy  # only open_clip models need it

    text = html.unescape(html.unescape(ftfy.fix_text(text)))
    if cleaning in ("whitespace_underscore", "canonicalize"):
        text = text.replace("_", " ")
    if cleaning == "canonicalize":
        text = text.translate(str.maketrans("", "", string.punctuation))
    if cleaning in ("lower", "canonicalize"):
        text = text.lower()
    return " ".join(text.split())


class WordTokenizer(Tokenizer):
    """Caches the tokens of common words, since tokenizing takes as long as a small tower does.

    Valid only for `train_tokenizer`, whose output is a start token and then independent words.
    """

    def __init__(self, definition: str, config: TokenizerConfig, lowercase: bool = False) -> None:
        super().__init__(definition, config, lowercase)
        self._start_ids = self._backend.encode("").ids
        self._encode_word_cached = lru_cache(MAX_CACHED_WORDS)(self._encode_word)

    def _encode_word(self, word: str) -> list[int]:
        return list(self._encode_prefix(word, add_special_tokens=False).ids)

    def _encode(self, text: str) -> tuple[list[int], bool]:
        ids, context_length = list(self._start_ids), self.config.context_length
        for word in text.split(" "):
            is_short = len(word) <= MAX_CACHED_WORD_LENGTH
            ids += self._encode_word_cached(word) if is_short else self._encode_word(word)
            if len(ids) > context_length:
                return ids[:context_length], True
        return ids, False


def train_tokenizer(texts: Iterable[str], vocab_size: int, config: TokenizerConfig) -> Tokenizer:
    """Train an uncased byte-level BPE, which encodes any text and has a token per common word."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    # An end-of-word marker keeps the token "thin" out of an unseen word such as "thing".
    end_of_word = normalizers.Replace(tokenizers.Regex(r"(?<=\p{L})(?!\p{L})"), "\0")
    backend.normalizer = normalizers.Sequence(
        [normalizers.NFKC(), normalizers.BertNormalizer(), end_of_word]
    )
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.BertPreTokenizer(),
            pre_tokenizers.Digits(),
            # ByteLevel could add this space, but tokenizers 1.0 would not open the file.
            pre_tokenizers.Metaspace(" ", split=False),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    # With a start token, even an empty text is not all padding.
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="<start> $A", special_tokens=[("<start>", 1)]
    )
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=["<pad>", "<start>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(texts, trainer)
    return WordTokenizer(backend.to_str(), config)
