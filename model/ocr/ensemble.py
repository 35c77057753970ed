"""Pools the CTC outputs of both recognizers for one number into ranked hypotheses.

The digits are ranked first, whatever the punctuation between them, and then the punctuation.
"""

from collections import defaultdict
from functools import lru_cache

from model.network.symbols import LETTER
from model.ocr.calibration import Evidence
from model.ocr.ctc import CtcOutput, decode_beam_search
from model.ocr.tokens import extract_digits, parse_token
from model.ocr.words import Hypothesis

MAX_DIGIT_STRINGS, MAX_PUNCTUATIONS = 6, 4
# The least that a recognizer gives any digits. Otherwise one that is confidently wrong has a veto.
PPOCR_FLOOR, TOWER_FLOOR = 1e-4, 3e-3
TOWER_EXPONENT, TOWER_EXPONENT_IN_PRINT = 1.5, 0.4  # PP-OCR's exponent is 1
LETTER_PENALTY = 0.05  # digits with a letter among them have probably lost one
PUNCTUATION_ODDS = 1.5  # a faint point is missed more often than a speck is taken for one
PUNCTUATION_EXPONENT = 2  # a sum over passes is too unsure of punctuation


class Posterior:
    """One recognizer's distribution over texts, as a mean over its passes."""

    def __init__(self, is_print: bool, printed_text: str = "") -> None:
        """The tower takes a printed slash for a 1, so that misreading counts as `printed_text`."""
        self._corrections = {printed_text.replace("/", "1"): printed_text}
        self._is_print, self.outputs = is_print, list[CtcOutput]()
        self.texts = defaultdict[str, dict[str, float]](lambda: defaultdict(float))  # by digits
        self._without_letters = defaultdict[str, float](float)

    def add(self, output: CtcOutput) -> None:
        self.outputs.append(output)
        for symbols, probability in decode_beam_search(output.probabilities).items():
            text, digits = normalize_symbols(
                self._corrections.get(symbols, symbols), self._is_print
            )
            self.texts[digits][text] += probability
            self._without_letters[digits] += probability * (LETTER not in symbols or not digits)

    def get_probability(self, digits: str) -> float:
        """Return the posterior of `digits`, with any punctuation and letters."""
        return sum(self.texts.get(digits, {}).values()) / max(len(self.outputs), 1)

    def get_letter_probability(self, digits: str) -> float:
        total = sum(self.texts.get(digits, {}).values())
        return max(1 - self._without_letters[digits] / total, 0) if total else 1

    def get_support(self, digits: str) -> float:
        return self.get_probability(digits) * (
            1 - (1 - LETTER_PENALTY) * self.get_letter_probability(digits)
        )


def rank_hypotheses(
    ppocr: Posterior, tower: Posterior, is_print: bool, is_backlit: bool = False
) -> list[Hypothesis]:
    """Return the best texts first. `tower` has no outputs if the model has no line tower."""
    exponent = TOWER_EXPONENT_IN_PRINT if is_print else TOWER_EXPONENT
    scores = {
        digits: (ppocr.get_support(digits) + PPOCR_FLOOR)
        * (tower.get_support(digits) + TOWER_FLOOR) ** exponent
        for digits in [*ppocr.texts, *tower.texts]
    }
    hypotheses = []
    for digits, posterior in _normalize_scores(scores)[:MAX_DIGIT_STRINGS]:
        text_scores = defaultdict[str, float](float, ppocr.texts.get(digits, {}))
        # In print, the punctuation that PP-OCR finds is reliable.
        has_punctuation = max(text_scores, key=text_scores.__getitem__, default=digits) != digits
        if not (is_print and has_punctuation):
            for text, probability in tower.texts.get(digits, {}).items():
                text_scores[text] += probability * PUNCTUATION_ODDS ** (len(text) - len(digits))
        # One recognizer suffices: the line tower ignores a display's unit, for example.
        letters = min(ppocr.get_letter_probability(digits), tower.get_letter_probability(digits))
        evidence = Evidence(
            digits_posterior=posterior,
            punctuation_posterior=1,
            ppocr_posterior=ppocr.get_probability(digits),
            tower_posterior=tower.get_probability(digits) if tower.outputs else None,
            letter_probability=letters,
            digit_count=len(digits),
            is_print=is_print,
            is_backlit=is_backlit,
        )
        texts = _normalize_scores(text_scores, PUNCTUATION_EXPONENT)[:MAX_PUNCTUATIONS]
        hypotheses += [
            Hypothesis(text, evidence._replace(punctuation_posterior=text_posterior))
            for text, text_posterior in texts
            if digits
        ]
    return hypotheses


@lru_cache(4096)
def normalize_symbols(symbols: str, is_print: bool) -> tuple[str, str]:
    """Return the number's text and its digits, for a string over the CTC alphabet."""
    if not is_print:  # a trailing dash closes a handwritten amount, and is no minus
        symbols = symbols.rstrip("-+.," + LETTER)
    parsed = parse_token(symbols.replace(LETTER, "a"))
    return (parsed.text, extract_digits(symbols)) if parsed else ("", "")


def _normalize_scores(scores: dict[str, float], exponent: float = 1) -> list[tuple[str, float]]:
    total = sum(score**exponent for score in scores.values())
    return sorted(
        ((key, score**exponent / total) for key, score in scores.items()), key=lambda pair: -pair[1]
    )
