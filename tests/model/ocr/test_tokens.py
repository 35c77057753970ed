from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from model.ocr.tokens import (
    has_confusable_letter,
    infer_decimal_separator,
    normalize_character,
    parse_token,
)
from model.ocr.words import find_word_slices


@pytest.mark.parametrize(
    ("token", "text", "value"),
    [
        ("1,207.50", "1,207.50", "1207.50"),
        ("1.207,50", "1.207,50", "1207.50"),
        ("1 207,50", "1207,50", "1207.50"),
        ("1'207.50", "1207.50", "1207.50"),
        ("₹1,23,456.00", "1,23,456.00", "123456.00"),
        ("1.234.567", "1.234.567", "1234567"),
        ("0,125", "0,125", "0.125"),
        ("003186.5", "003186.5", "3186.5"),
        ("-.5", "-.5", "-0.5"),
        ("+3.5%", "+3.5%", "3.5"),
        ("EUR-45.00", "-45.00", "-45.00"),
        ("-€45.00", "-45.00", "-45.00"),
        ("($1,204.55)", "(1,204.55)", "-1204.55"),
        ("15,00-", "15,00-", "-15.00"),
        ("120.-", "120", "120"),
        ("Rs.450", "450", "450"),
        ("4.35S", "4.35", "4.35"),
        ("12kg", "12", "12"),
        ("45.", "45", "45"),
        ("C-4471", "4471", None),
        ("(482915-K)", "482915", None),
        ("p.12", "12", None),
        ("#73", "73", None),
        ("001697", "001697", None),
        ("9555916500133", "9555916500133", None),
        ("12.03.2026", "12.03.2026", None),
        ("2024-03-15", "2024-03-15", None),
        ("14:30", "14:30", None),
        ("(03)1234", "(03)1234", None),
        ("$1.2M", "1.2", None),
        ("(6%)", "(6%)", None),
        ("(8.25%)", "(8.25%)", None),
    ],
)
def test_parse_token_returns_text_and_value(token, text, value):
    assert parse_token(token)[:3] == (text, value, None)


@pytest.mark.parametrize(
    ("token", "ambiguity"),
    [("12 35", "mark"), ("12 450.00", "mark"), ("5, 24", "mark"), ("4K7", "letters")],
)
def test_ambiguous_token_has_no_value(token, ambiguity):
    assert parse_token(token)[1:3] == (None, ambiguity)


@pytest.mark.parametrize(
    ("other_tokens", "value"),
    [
        ([], None),
        (["9.50"], "1234"),
        (["9,50"], "1.234"),
        (["9.50", "9,50"], None),
        (["1.2.2026"], None),
    ],
)
def test_document_decides_an_ambiguous_separator(other_tokens, value):
    assert parse_token("1,234", infer_decimal_separator(["1,234", *other_tokens])).value == value


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'."]))
def test_formatted_amount_round_trips(cents, separators):
    amount = Decimal(cents).scaleb(-2)
    assert parse_token(f"{amount:,}".translate(str.maketrans(",.", separators))).value == str(
        amount
    )


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("019.,-+()% '$aK", max_size=9))
def test_text_keeps_every_digit_and_value_is_a_decimal(token):
    parsed = parse_token(token)
    assert list(filter(str.isdigit, parsed.text if parsed else "")) == list(
        filter(str.isdigit, token)
    )
    assert Decimal((parsed and parsed.value) or 0).is_finite()


def test_confusable_letters_exclude_currencies_units_and_tax_codes():
    tokens = ["35.0C", "Te1", "1D:", "B104", "RM1.00", "4.35S", "1kg", "1X", "C-4471", "A4"]
    assert list(filter(has_confusable_letter, tokens)) == tokens[:4]


def test_characters_are_normalized_to_ascii():
    assert "".join(map(normalize_character, "\u2212\uff11\u2019\u0662²")) == "-1'2²"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("Date:12/03 14:30", ["Date:", "12/03", "14:30"]),
        ("Total.....12", ["Total", ".....", "12"]),
        ("Total12.50 2x1.19", ["Total", "12.50", "2", "x", "1.19"]),
        ("-.5  INV-20 120.-", ["-.5", "INV-20", "120.-"]),
    ],
)
def test_line_is_split_into_words(line, words):
    assert [line[word] for word in find_word_slices(line)] == words
