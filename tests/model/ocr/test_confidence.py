"""From CTC outputs through the ensemble and the calibrator to a scored number."""

import numpy as np
import pytest

from model.network.symbols import BLANK
from model.ocr.candidates import NumberCandidate
from model.ocr.confidence import score_candidate
from model.ocr.ctc import ALPHABET, CtcOutput
from model.ocr.ensemble import Posterior, rank_hypotheses
from model.ocr.options import NumberPattern


def create_posterior(texts, is_print):
    """Return a recognizer's posterior that has one certain pass for each of `texts`."""
    posterior = Posterior(is_print)
    for text in texts:
        probabilities = np.eye(len(ALPHABET))[
            [ALPHABET.index(symbol) for symbol in BLANK.join(text)]
        ]
        posterior.add(CtcOutput(probabilities, np.zeros((len(probabilities), 4))))
    return posterior


def score_passes(ppocr_texts, tower_texts, pattern=None, is_print=False, is_dominant=True):
    hypotheses = rank_hypotheses(
        create_posterior(ppocr_texts, is_print), create_posterior(tower_texts, is_print), is_print
    )
    candidate = NumberCandidate(hypotheses, None, None, 10, None)
    return score_candidate(candidate, None, pattern and NumberPattern(pattern), is_dominant)


@pytest.mark.parametrize(
    ("ppocr_texts", "tower_texts", "text", "doubt"),
    [
        (["12.50"], ["12.50"], "12.50", None),
        (["12.50"], [], "12.50", None),
        (["1250-"], ["1250"], "1250", None),
        (["1250", "1750"], ["1250", "1250", "1750"], "1250", "digit"),
        (["12.50", "12,50"], ["12.50", "12,50", "12.50"], "12.50", "mark"),
    ],
)
def test_doubt_names_the_disagreement(ppocr_texts, tower_texts, text, doubt):
    number = score_passes(ppocr_texts, tower_texts)
    assert (number.text, number.doubt) == (text, doubt)


def test_ppocr_outweighs_the_tower_only_in_print():
    passes = ["15", "15", "15", "75"], ["15", "75", "75", "75"]
    assert [score_passes(*passes, is_print=is_print).text for is_print in (True, False)] == [
        "15",
        "75",
    ]


def test_tower_that_reads_a_printed_slash_as_1_agrees_with_ppocr():
    tower = Posterior(True, printed_text="3/4")
    tower.add(create_posterior(["314"], True).outputs[0])
    (best, *_) = rank_hypotheses(create_posterior(["3/4"], True), tower, True)
    assert (best.text, best.evidence.tower_posterior) == ("3/4", 1)


def test_only_the_disputed_digit_is_uncertain():
    assert score_passes(["15", "75"], ["15", "75"]).digit_probabilities == pytest.approx([0.5, 1])


def test_pattern_resolves_disputed_punctuation():
    number = score_passes(["70382"], ["7038.2"], r"\d+\.\d")
    assert (number.text, number.doubt) == ("7038.2", None)


def test_separator_that_only_the_pattern_supplies_is_never_confident():
    passes = ["31705509"], ["31705509"], r"\d+\.\d\d"
    number = score_passes(*passes)
    assert (number.text, number.doubt) == ("317055.09", "mark")
    assert score_passes(*passes, is_dominant=False) is None
