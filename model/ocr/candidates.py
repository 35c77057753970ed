"""The fourth stage: one candidate for each token that has digits, with its labels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.images.arrays import Box, ImageArray
from model.ocr.geometry import enclose_boxes
from model.ocr.labels import LabelFinder, Labels
from model.ocr.layout import Row, Token, join_texts
from model.ocr.tokens import LowConfidenceReason, has_confusable_letter
from model.ocr.words import Hypothesis

_TAX_CODE = re.compile(r"\d[.,]\d\d ?[A-Za-z]$")
_MISREAD_TAX_CODE = re.compile(r"\d[.,]\d\d ?[01258]$")  # O, I, Z, S or B


class NumberCandidate(NamedTuple):
    hypotheses: Sequence[Hypothesis]  # for the whole token, best first
    box: Box
    digit_boxes: ImageArray  # [digits, 4], for the best hypothesis
    digit_height: float
    labels: Labels
    ambiguity: LowConfidenceReason | None = None  # from its context, not from its own text


def extract_candidates(rows: list[Row]) -> list[NumberCandidate]:
    """Return the candidates in reading order."""
    finder, candidates = LabelFinder(rows), []
    has_tax_codes = any(_TAX_CODE.search(join_texts(row[-1].tokens[-2:])) for row in rows)
    for row_index, row in enumerate(rows):
        for cell_index, cell in enumerate(row):
            for token_index, token in enumerate(cell.tokens):
                if words := [word for word in token.words if len(word.digit_boxes)]:
                    may_end_in_tax_code = has_tax_codes and token is row[-1].tokens[-1]
                    candidate = NumberCandidate(
                        _get_hypotheses(token),
                        enclose_boxes(word.box for word in token.words),
                        np.vstack([word.digit_boxes for word in words]),
                        max(word.digit_height for word in words),
                        finder.find_labels(row_index, cell_index, token_index),
                        _find_ambiguity(
                            cell.tokens[max(token_index - 1, 0) : token_index + 1],
                            may_end_in_tax_code,
                        ),
                    )
                    candidates.append(candidate)
    return candidates


def _find_ambiguity(tokens: list[Token], may_end_in_tax_code: bool) -> LowConfidenceReason | None:
    """`tokens` are the number, after the previous token of its cell if there is one."""
    if tokens[0].text == "-":  # "Tea - 3.50" and "Discount - 3.50" differ only in meaning
        return "mark"
    has_misread_tax_code = may_end_in_tax_code and _MISREAD_TAX_CODE.search(join_texts(tokens))
    is_recognized = any(word.hypotheses for word in tokens[-1].words)
    return (
        "letters"
        if is_recognized and (has_misread_tax_code or has_confusable_letter(tokens[-1].text))
        else None
    )


def _get_hypotheses(token: Token) -> Sequence[Hypothesis]:
    if len(token.words) == 1 and token.words[0].hypotheses:
        return token.words[0].hypotheses
    best = [word.hypotheses[0] for word in token.words if word.hypotheses]
    evidence = min(best, key=lambda hypothesis: hypothesis.probability).evidence if best else None
    return [Hypothesis(token.text, evidence)]
