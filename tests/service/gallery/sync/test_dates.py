import pytest

from service.gallery.domain.dates import normalize_date


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7/15/2023", "2023-07-15"),
        (" 15/7/2023 ", "2023-07-15"),
        ("5/5/2023", "2023-05-05"),
        ("15 Jul 2023, 9:05 pm", "2023-07-15T21:05:00"),
        ("2024-02-29T10:00:00+01:00", "2024-02-29T10:00:00+01:00"),
        ("1975-06", "1975-06"),
        ("1975", "1975"),
        ("last summer", None),
        ("", None),
    ],
)
def test_dates_are_normalized_to_iso_8601(text, expected):
    assert normalize_date(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3/4/2024", "ambiguous. Write it as 2024-03-04 or 2024-04-03"),
        ("2024-02-99", "not a valid date"),
        ("2023-02-29", "not a valid date"),
        ("2023-13", "not a valid date"),
        ("2024-02-01T25:00", "not a valid date"),
        ("31/31/2024", "not a valid date"),
    ],
)
def test_ambiguous_and_impossible_dates_are_rejected(text, message):
    with pytest.raises(ValueError, match=message):
        normalize_date(text)
