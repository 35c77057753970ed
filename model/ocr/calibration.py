"""The calibrator: a logistic regression from the evidence for a text to its probability.

It takes no part in choosing the text. `python -m bench.ocr.calibrate` fits its coefficients.
"""

import json
import math
from operator import mul
from pathlib import Path
from typing import NamedTuple

COEFFICIENTS_PATH = Path(__file__).with_name("calibration.json")
COEFFICIENTS: dict[str, list[float]] = json.loads(COEFFICIENTS_PATH.read_text())
POSTERIOR_FLOOR = 1e-3  # bounds each logarithm


class Evidence(NamedTuple):
    digits_posterior: float  # the ensemble's, of the digits with any punctuation
    punctuation_posterior: float  # the ensemble's, given those digits
    ppocr_posterior: float  # of the digits, as a mean over its passes
    tower_posterior: float | None  # likewise; None if the model has no line tower
    letter_probability: float  # that there is a letter among the digits
    digit_count: int
    is_print: bool
    is_backlit: bool = False  # a lit display, whose faint segments both recognizers can miss

    @property
    def group(self) -> str:
        """The key of the coefficients that apply."""
        suffix = "_without_tower" if self.tower_posterior is None else ""
        return ("print" if self.is_print else "other") + suffix


def compute_features(evidence: Evidence) -> list[float]:
    digits, punctuation, ppocr, tower, letters, digit_count, _, is_backlit = evidence
    probabilities = digits, 1 - digits, punctuation, 1 - punctuation, ppocr, tower or 0, 1 - letters
    logarithms = [math.log(value + POSTERIOR_FLOOR) for value in probabilities]
    return [*logarithms, 1 / digit_count, 1, is_backlit, is_backlit * (1 - ppocr * (tower or 1))]


def calibrate(evidence: Evidence | None) -> float:
    """Return the probability that the text is exact. It is 1 if `evidence` is None."""
    if not evidence:
        return 1
    logit = sum(map(mul, compute_features(evidence), COEFFICIENTS[evidence.group]))
    # Disputed punctuation is rare in the fitted data, so the regression underrates it.
    return min(1 / (1 + math.exp(-logit)), evidence.punctuation_posterior)
