from collections import Counter
from itertools import groupby, product

import numpy as np
import pytest

from model.network.symbols import BLANK
from model.ocr.ctc import ALPHABET, decode_beam_search, decode_greedy


def test_greedy_decoding_gives_one_symbol_for_each_run():
    probabilities = np.eye(len(ALPHABET))[[ALPHABET.index(symbol) for symbol in " 11 1  2"]]
    actual = [(decoded.symbol, decoded.timestep) for decoded in decode_greedy(probabilities)]
    assert actual == [("1", 1), ("1", 4), ("2", 7)]


@pytest.mark.parametrize("seed", range(5))
def test_a_texts_probability_is_the_sum_over_its_paths(seed):
    symbols = [ALPHABET.index(symbol) for symbol in ("1", "7", BLANK)]
    probabilities = np.zeros((3, len(ALPHABET)))
    probabilities[:, symbols] = np.random.default_rng(seed).dirichlet((2, 2, 2), 3)
    expected = Counter()
    for path in product(symbols, repeat=3):
        text = "".join(ALPHABET[symbol] for symbol, _ in groupby(path)).replace(BLANK, "")
        expected[text] += probabilities[range(3), path].prod()
    assert dict(decode_beam_search(probabilities)) == pytest.approx(dict(expected), abs=1e-3)
