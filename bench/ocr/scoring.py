"""Compares responses of /read with the labels."""

import re
from typing import NamedTuple

from bench.ocr.datasets import DIGITS_ONLY_SETS, Receipt
from model.images.arrays import Box
from model.ocr.geometry import get_height, intersect_boxes
from model.ocr.tokens import extract_digits, parse_token
from model.ocr.words import find_word_slices

TOTAL_LABEL = re.compile(r"total|amount|amt|due|payable|nett?\b|jumlah", re.IGNORECASE)


class Outcome(NamedTuple):
    is_correct: bool
    is_confident: bool
    probability: float


def find_transcript_texts(receipt: Receipt, box):
    """Return the numbers in the transcript lines under `box`, or None if there is no such line.

    Transcripts are careless with spaces, so up to five adjacent words may form one number.
    """
    box, words = Box(*box), []
    for line_box, line in sorted(receipt.lines):
        if (overlap := intersect_boxes(box, Box(*line_box))) and get_height(overlap) > get_height(
            box
        ) / 2:
            words += [line[word] for word in find_word_slices(line)]
    tokens = [
        "".join(words[start : start + count])
        for start in range(len(words))
        for count in range(1, 6)
    ]
    return {parsed.text for parsed in map(parse_token, tokens) if parsed} if words else None


def is_match(set_name, text, expected):
    return (extract_digits(text) if set_name in DIGITS_ONLY_SETS else text) == expected


def score_response(set_name, response, expected):
    """Return an outcome for each labelled number, or for each number found on a receipt."""
    if isinstance(expected, Receipt):
        texts = [find_transcript_texts(expected, number["box"]) for number in response["numbers"]]
        pairs = [
            (number, number["text"] in labels)
            for number, labels in zip(response["numbers"], texts, strict=True)
            if labels is not None
        ]
    elif isinstance(expected, dict):
        by_caption = {number["caption"]: number for number in reversed(response["numbers"])}
        missing = {"text": "", "confident": False, "probability": 0}
        numbers = [by_caption.get(caption, missing) for caption in expected]
        pairs = [
            (number, is_match(set_name, number["text"], text))
            for number, text in zip(numbers, expected.values(), strict=True)
        ]
    else:
        pairs = [(response, is_match(set_name, response["text"], expected))]
    return [
        Outcome(is_correct, number["confident"], number["probability"])
        for number, is_correct in pairs
    ]


def has_labelled_total(response, receipt: Receipt):
    """Return whether a confident number equals the total, and has a label that says so."""
    total = parse_token(receipt.total).text
    return any(
        number["confident"]
        and number["text"] == total
        and any(TOTAL_LABEL.search(number.get(field) or "") for field in ("caption", "row_label"))
        for number in response["numbers"]
    )


def count_recalled_amounts(response, receipt: Receipt):
    """Return how many of the transcript's amounts were found confidently, and how many it has."""
    amounts = [
        (Box(*box), amount)
        for box, line in receipt.lines
        for amount in re.findall(r"[\d,]+\.\d\d\b(?!\.\d)", line)
    ]
    numbers = [number for number in response["numbers"] if number["confident"]]
    recalled = [
        any(
            number["text"].strip("-+()%") == amount and intersect_boxes(box, Box(*number["box"]))
            for number in numbers
        )
        for box, amount in amounts
    ]
    return sum(recalled), len(amounts)
