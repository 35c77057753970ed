import random
from unittest.mock import Mock

import pytest

from model.artifact.config import TokenizerConfig
from model.artifact.tokenizer import Tokenizer, train_tokenizer

CONFIG = TokenizerConfig(context_length=16)
tokenize = train_tokenizer(["a thin seven"] * 9, 300, CONFIG)
uncached_tokenize = Tokenizer(tokenize.definition, CONFIG)


def encode(text):
    return tokenize([text]).ids[0].tolist()


def test_case_width_and_spacing_do_not_matter():
    assert encode("A  THIN\nSeven \uff17") == encode("a thin seven 7")


def test_unseen_texts_have_distinct_tokens():
    assert len({tuple(encode(text)) for text in ("", "猫", "狗", "🙂", "ж", "7", "77")}) == 7


def test_word_token_does_not_occur_in_a_longer_word():
    _, thin = encode("thin")
    assert thin not in encode("thing") + encode("within")


def test_special_tokens_in_a_text_are_text():
    assert min(encode("<pad><start>")[1:]) > 1


def test_long_text_is_truncated_and_short_text_is_padded():
    tokens = tokenize(["seven " * 15, "seven " * 16, "seven"])
    assert tokens.ids.shape == (3, 16)
    assert tokens.truncated == [False, True, False]
    assert tokens.counts == [16, 16, 2]
    assert not tokens.ids[2, 2:].any()


def test_word_cache_does_not_change_tokens():
    rng = random.Random(0)
    known_words = ["thin", "Seven", "\u0301", "\xa8", "", "x" * 15, "7" * 40]

    def generate_word():
        code_points = rng.choices(range(rng.choice([0x80, 0x400, 0xD800])), k=rng.randint(1, 3))
        return rng.choice([rng.choice(known_words), "".join(map(chr, code_points))])

    for _ in range(1000):
        words = [generate_word() for _ in range(rng.randrange(6))]
        texts = [" ".join(words), "".join(words)]
        actual, expected = tokenize(texts), uncached_tokenize(texts)
        assert actual.ids.tolist() == expected.ids.tolist(), ascii(texts)
        assert actual.truncated == expected.truncated


@pytest.mark.parametrize(
    "text", ["七猫" * 5000, "\ufdfa" * 10_000, " " * 900 + "thin" * 2000], ids=range(3)
)
def test_only_a_prefix_of_a_long_text_is_tokenized(text):
    tokenizer = Tokenizer(tokenize.definition, CONFIG)
    expected = tokenizer._backend.encode(text[:2000]).ids
    tokenizer._backend = spy = Mock(wraps=tokenizer._backend)
    tokens = tokenizer([text])
    assert (tokens.ids[0].tolist(), tokens.truncated) == (expected, [True])
    assert len(spy.encode_batch.call_args.args[0][0]) <= 1024
