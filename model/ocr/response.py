"""Builds the response of /read and `clipserve read` from the candidates of all pages."""

from typing import Any

import numpy as np

from model.images.arrays import ImageArray
from model.ocr.candidates import NumberCandidate
from model.ocr.confidence import MIN_CONFIDENCE, ScoredNumber, score_candidate
from model.ocr.options import ReadFilters
from model.ocr.pipeline import PageResult
from model.ocr.tokens import extract_digits, infer_decimal_separator

MIN_COMPETITOR_HEIGHT = 0.7  # as a fraction of the dominant number's height

NO_NUMBER: dict[str, Any] = {
    "text": "",
    "token": "",
    "confident": False,
    "probability": 0.0,
    "digits": [],
}
NO_NUMBER |= dict.fromkeys(
    ["value", "doubt", "box", "page", "caption", "row_label", "column_label"]
)


def build_response(
    sizes: list[tuple[int, int]], results: dict[int, PageResult], filters: ReadFilters
) -> dict[str, Any]:
    """`sizes` are those of all pages, and `results` those of the pages that were read."""
    best = [
        candidate.hypotheses[0] for result in results.values() for candidate in result.candidates
    ]
    decimal_separator = infer_decimal_separator(
        hypothesis.text for hypothesis in best if hypothesis.probability >= MIN_CONFIDENCE
    )
    numbers = []
    for page, result in results.items():
        candidates = [
            candidate
            for candidate in result.candidates
            if not filters.matches_caption
            or any(map(filters.matches_caption, filter(None, candidate.labels)))
        ]
        heights = np.array(
            [
                candidate.digit_height * bool(not filters.pattern or score_candidate(candidate))
                for candidate in candidates
            ]
        )
        for candidate in candidates:
            is_dominant = bool(filters.pattern) and not _has_competitor(candidate, heights)
            if number := score_candidate(
                candidate, decimal_separator, filters.pattern, is_dominant
            ):
                numbers.append((page, candidate, number))

    pages = [
        {"width": width, "height": height}
        | {name: getattr(results.get(page), name, None) for name in ("rotation", "source")}
        for page, (width, height) in enumerate(sizes, 1)
    ]
    response = NO_NUMBER | {
        "numbers": [_describe_number(*number, sizes) for number in numbers],
        "pages": pages,
    }
    if numbers:
        page, candidate, number = max(numbers, key=lambda entry: _compute_salience(*entry[1:]))
        if not number.doubt and _has_competitor(
            candidate, np.array([entry[1].digit_height for entry in numbers])
        ):
            number = number._replace(doubt="rival")
        response |= _describe_number(page, candidate, number, sizes)
        response["digits"] = _describe_digits(candidate, number, sizes[page - 1])
    return response


def _has_competitor(candidate: NumberCandidate, heights: ImageArray) -> bool:
    """`heights` are the digit heights of all numbers, including `candidate`."""
    return bool((heights >= MIN_COMPETITOR_HEIGHT * candidate.digit_height).sum() > 1)


def _compute_salience(candidate: NumberCandidate, number: ScoredNumber) -> float:
    """Return the digit height, discounted for what is probably a logo or a smudge."""
    return float(candidate.digit_height * np.cbrt(min(4 * number.probability, 1)))


def _describe_number(
    page: int, candidate: NumberCandidate, number: ScoredNumber, sizes: list[tuple[int, int]]
) -> dict[str, Any]:
    return {
        "text": number.text,
        "token": number.token,
        "value": number.value,
        "confident": number.doubt is None,
        "probability": number.probability,
        "doubt": number.doubt,
        "box": _round_boxes(np.array(candidate.box), sizes[page - 1]),
        "page": page,
    } | candidate.labels._asdict()


def _describe_digits(
    candidate: NumberCandidate, number: ScoredNumber, size: tuple[int, int]
) -> list[dict[str, Any]]:
    digits = extract_digits(number.text)
    # A pattern may have selected a hypothesis with another digit count than the boxes have.
    indices = np.linspace(0, len(candidate.digit_boxes) - 1, len(digits)).round().astype(int)
    boxes = _round_boxes(candidate.digit_boxes[indices], size)
    return [
        {"label": label, "probability": probability, "box": box}
        for label, probability, box in zip(digits, number.digit_probabilities, boxes, strict=True)
    ]


def _round_boxes(boxes: ImageArray, page_size: tuple[int, int]) -> Any:
    return boxes.clip(0, 2 * page_size).round().astype(int).tolist()
