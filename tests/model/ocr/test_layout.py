"""Rows, columns and labels, from words on a monospace grid."""

import re

import numpy as np
import pytest

from model.images.arrays import Box
from model.ocr.calibration import Evidence
from model.ocr.candidates import extract_candidates
from model.ocr.geometry import RotatedRect
from model.ocr.layout import arrange_words
from model.ocr.words import Hypothesis, Word


def create_words(lines, line_pitch=28, is_recognized=False):
    for row, line in enumerate(lines):
        for match in re.finditer(r"\S+", line):
            box = Box(11 * match.start(), line_pitch * row, 11 * match.end(), line_pitch * row + 20)
            digit_boxes = np.tile(box, (sum(map(str.isdigit, match[0])), 1))
            hypotheses = [Hypothesis(match[0], Evidence(1, 1, 1, 1, 0, 2, True))] * (
                is_recognized and len(digit_boxes) > 0
            )
            yield Word(match[0], RotatedRect.from_box(box), box, digit_boxes, 14, hypotheses)


def find_candidates(words):
    return {
        candidate.hypotheses[0].text: candidate
        for candidate in extract_candidates(arrange_words(list(words))[0])
    }


def find_labels(lines, **options):
    return {
        token: candidate.labels[1:]
        for token, candidate in find_candidates(create_words(lines, **options)).items()
    }


STATEMENT = [
    "Date    Description    Debit   Credit",
    "01/03   Payroll                917.59",
    "02/03   Rent          800.00",
]


@pytest.mark.parametrize("degrees", [0, 3, 90, 180, 268])
def test_debit_is_told_from_credit_at_any_angle(degrees):
    rotation = np.column_stack([RotatedRect(0, 0, 0, 0, np.radians(degrees)).axes, (0, 0)])
    candidates = find_candidates(word.transform(rotation) for word in create_words(STATEMENT))
    assert [(token, *candidate.labels[1:]) for token, candidate in candidates.items()] == [
        ("01/03", "Payroll", "Date"),
        ("917.59", "Payroll", "Credit"),
        ("02/03", "Rent", "Date"),
        ("800.00", "Rent", "Debit"),
    ]


def test_columns_one_space_apart_stay_separate():
    labels = find_labels(["ITEM     QTY  PRICE", "Bolts     12 450.00", "Washers  100   0.05"])
    assert (labels["12"], labels["450.00"]) == (("Bolts", "QTY"), ("Bolts", "PRICE"))


def test_space_grouped_thousands_are_joined_under_a_header_of_two_words():
    labels = find_labels(
        ["Article  Prix unitaire", "Table        12 450,00", "Vis               0,05"]
    )
    assert labels["12 450,00"] == ("Table", "Prix unitaire")


@pytest.mark.parametrize("amount", ["     EUR 38.60", "  EUR     38.60", " $ 38.60"])
def test_currency_is_no_label(amount):
    assert (
        find_candidates(create_words([f"Total incl. VAT 7%{amount}"]))["38.60"].labels.caption
        == "Total incl. VAT 7%"
    )


def test_wrapped_header_is_joined_and_a_quantity_is_no_label():
    labels = find_labels(
        [
            "Invoice   Payment    Amount",
            "number    terms         due",
            "20931     30 days  1,920.00",
        ],
        line_pitch=21,
    )
    assert labels["1,920.00"] == (None, "Amount due")


def test_fields_in_the_same_row_have_separate_labels():
    labels = find_labels(
        ["Invoice no:  77     Due date:  3/4/26", "Clerk:       Ann    Till:      5"]
    )
    assert labels == {"77": ("Invoice no", None), "3/4/26": ("Due date", None), "5": ("Till", None)}


def test_years_are_column_headers():
    assert find_labels(["          2025    2026", "Revenue   9.50    8.25"])["8.25"] == (
        "Revenue",
        "2026",
    )


@pytest.mark.parametrize("header", ["FY26", "1-30 days", "31.12.2026"])
def test_period_is_a_column_header(header):
    lines = [f"Item          Current  {header:>10}", "3D printing      9.50        8.25"]
    assert find_labels(lines)["8.25"] == ("3D printing", header)


def test_header_is_not_part_of_the_first_row_label():
    lines = ["Item      Qty   Price", "Bolts      12    4.50"]
    assert find_labels(lines, line_pitch=21)["4.50"] == ("Bolts", "Price")


def test_a_large_vertical_gap_ends_a_table():
    assert find_labels([*STATEMENT, "", "", "", "", "Account                        123456"])[
        "123456"
    ] == ("Account", None)


@pytest.mark.parametrize(
    ("line", "token", "ambiguity"),
    [
        ("Gas  412, 55", "412, 55", None),
        ("Sum  96. 20", "96.20", None),
        ("Total  12 35", "12 35", None),
        ("Rounding  - RM 0.01", "-RM0.01", None),
        ("Discount - 3.50", "3.50", "mark"),
        ("Soap  2.605", "2.605", "letters"),
        ("Soap  2.60 5", "5", "letters"),
    ],
)
def test_recognized_fragments_are_joined_or_flagged(line, token, ambiguity):
    words = create_words(["Rice          4.35 S", line], is_recognized=True)
    assert find_candidates(words)[token].ambiguity == ambiguity
