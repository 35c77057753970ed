import pytest

from model.network.symbols import BLANK, LETTER
from model.ocr.geometry import RotatedRect
from model.ocr.ppocr import Glyph
from model.ocr.segmentation import split_line


def split_transcript(text, probability, is_printed_line):
    """Split `text`, in which an underscore is a gap for which PP-OCR emitted nothing."""
    glyphs = [
        Glyph(
            character,
            LETTER if character.isalpha() else character,
            0.99 if character.isalpha() else probability,
            10 * index,
        )
        for index, character in enumerate(text)
        if character not in " _"
    ]
    glyphs += [
        Glyph(" ", BLANK, probability, 10 * index)
        for index, character in enumerate(text)
        if character == " "
    ]
    line = RotatedRect.from_box((-5, 0, 10 * len(text), 20))
    return [span.text for span in split_line(glyphs, line, is_printed_line)]


@pytest.mark.parametrize(
    ("text", "probability", "is_printed_line", "expected"),
    [
        ("12 450.00", 0.99, True, ["12", "450.00"]),
        ("15/10/20 17", 0.7, True, ["15/10/20 17"]),
        ("Rent 1.2 65", 0.7, False, ["Rent", "1.2 65"]),
        ("250.00 300.00", 0.99, False, ["250.00", "300.00"]),
        ("12___350", 0.7, False, ["12", "350"]),
        ("", 1, False, [""]),
    ],
)
def test_line_is_split_at_reliable_spaces_and_gaps(text, probability, is_printed_line, expected):
    assert split_transcript(text, probability, is_printed_line) == expected
