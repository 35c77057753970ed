"""The fifth stage: chooses a candidate's text, and decides whether it can be trusted."""

from collections.abc import Sequence
from typing import NamedTuple

from model.ocr.calibration import calibrate
from model.ocr.candidates import NumberCandidate
from model.ocr.options import NumberPattern
from model.ocr.tokens import LowConfidenceReason, extract_digits, parse_token
from model.ocr.words import Hypothesis

MIN_CONFIDENCE = 0.85
AMBIGUOUS_PROBABILITY = 0.5  # the most that a token with two valid interpretations gets
MIN_LISTED_PROBABILITY = 0.03  # of the digits; below it, the candidate is taken for no number
MIN_SINGLE_DIGIT_PROBABILITY = 0.3  # a less probable one is more often a letter or a smudge
PATTERN_MISMATCH_PRIOR = 0.1  # the weight of a text that does not match the user's pattern


class ScoredNumber(NamedTuple):
    token: str
    text: str
    value: str | None
    probability: float
    doubt: LowConfidenceReason | None
    digit_probabilities: list[float]


def score_candidate(
    candidate: NumberCandidate,
    decimal_separator: str | None = None,
    pattern: NumberPattern | None = None,
    is_dominant: bool = False,
) -> ScoredNumber | None:
    """Return None if `candidate` is probably no number, or cannot match `pattern`.

    If it `is_dominant`, it may gain separators that `pattern` requires and no recognizer saw.
    """
    best: Hypothesis | None = candidate.hypotheses[0]
    ambiguity = candidate.ambiguity
    if pattern:
        best = _select_matching_hypothesis(candidate.hypotheses, pattern)
        top = candidate.hypotheses[0]
        has_same_digits = best and extract_digits(best.text) == extract_digits(top.text)
        if (
            is_dominant
            and top.evidence
            and not has_same_digits
            and (token := pattern.complete_token(top.text))
        ):
            best, ambiguity = Hypothesis(token, top.evidence), "mark"
    if not (best and (parsed := parse_token(best.text, decimal_separator))):
        return None

    digits, probability = extract_digits(best.text), best.probability
    digits_probability = calibrate(
        best.evidence and best.evidence._replace(punctuation_posterior=1)
    )
    if digits_probability < (
        MIN_LISTED_PROBABILITY if len(digits) > 1 else MIN_SINGLE_DIGIT_PROBABILITY
    ):
        return None
    doubt: LowConfidenceReason | None = None
    if ambiguity or parsed.ambiguity:
        probability, doubt = min(probability, AMBIGUOUS_PROBABILITY), ambiguity or parsed.ambiguity
    elif probability < MIN_CONFIDENCE and best.evidence:
        digits_doubt: LowConfidenceReason = (
            "letters" if best.evidence.letter_probability > AMBIGUOUS_PROBABILITY else "digit"
        )
        doubt = (
            "mark"
            if probability < digits_probability**2 or digits_probability >= MIN_CONFIDENCE
            else digits_doubt
        )
    value = None if candidate.ambiguity else parsed.value
    digit_probabilities = _compute_digit_probabilities(digits, candidate.hypotheses)
    return ScoredNumber(best.text, parsed.text, value, probability, doubt, digit_probabilities)


def _select_matching_hypothesis(
    hypotheses: Sequence[Hypothesis], pattern: NumberPattern
) -> Hypothesis | None:
    """The pattern is evidence against other punctuation, but none against other digits."""
    matching = [hypothesis for hypothesis in hypotheses if pattern.matches_token(hypothesis.text)]
    if not matching or not (evidence := matching[0].evidence):
        return next(iter(matching), None)
    total = sum(
        hypothesis.evidence.punctuation_posterior
        for hypothesis in matching
        if hypothesis.evidence
        and extract_digits(hypothesis.text) == extract_digits(matching[0].text)
    )
    posterior = evidence.punctuation_posterior / (total + PATTERN_MISMATCH_PRIOR * (1 - total))
    return Hypothesis(matching[0].text, evidence._replace(punctuation_posterior=posterior))


def _compute_digit_probabilities(digits: str, hypotheses: Sequence[Hypothesis]) -> list[float]:
    """Return each digit's posterior among the hypotheses that have as many digits."""
    posteriors = {
        extract_digits(text): evidence.digits_posterior if evidence else 1
        for text, evidence in hypotheses
    }
    posteriors = {
        other: posterior for other, posterior in posteriors.items() if len(other) == len(digits)
    }
    return [
        sum(posterior for other, posterior in posteriors.items() if other[index] == digit)
        / sum(posteriors.values())
        for index, digit in enumerate(digits)
    ]
