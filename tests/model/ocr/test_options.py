import pytest

from model.errors import InputError
from model.ocr.options import NumberPattern, parse_filters


def test_pattern_matches_the_entire_text():
    matches_token = NumberPattern(r"\d|\d\d%").matches_token
    assert list(filter(matches_token, ["$7", "77", "77%", "7%"])) == ["$7", "77%"]


@pytest.mark.parametrize(
    ("pattern", "token", "expected"),
    [
        (r"\d+\.\d", "70382", "7038.2"),
        (r"\d\d/\d\d/\d{4}", "05032024", "05/03/2024"),
        (r"\d+", "12.5", None),
    ],
)
def test_separators_are_inserted_and_never_removed(pattern, token, expected):
    assert NumberPattern(pattern).complete_token(token) == expected


def test_matching_does_not_backtrack_exponentially():
    assert not NumberPattern(r"((\d+)+)+%").matches_token("1" * 200)


@pytest.mark.parametrize(
    "pattern", ["(", "1)(2", r"(\d)\1", "(?=1)1", r"((\d{999}){999}){999}", "1" * 201]
)
@pytest.mark.parametrize("is_caption", [False, True])
def test_invalid_or_huge_regex_is_rejected(pattern, is_caption):
    with pytest.raises(InputError) as error:
        parse_filters(None, *((None, pattern) if is_caption else (pattern, None)))
    assert error.value.code == "bad_pattern"
