import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from model.errors import InputError
from model.ocr.components import find_character_boxes
from model.ocr.geometry import Crop
from tests.documents import FONT, draw_form, draw_page
from tests.tiny import encode_image

FIELDS = {"Order number": "660918", "Amount due": "6,99"}


def get_captions_and_texts(response):
    return [(number["caption"], number["text"]) for number in response["numbers"]]


@pytest.mark.parametrize(
    ("line", "texts"),
    [
        ("1 234 567,89", ["1234567,89"]),
        ("1,5 %", ["1,5%"]),
        ("-$12.00", ["-12.00"]),
        ("Order INV-2024", ["2024"]),
        ("Room B12, gate D7", ["12", "7"]),
        ("See p.12", ["12"]),
        ("Total-----45.00", ["45.00"]),
        ("Total ------ 3.50", ["3.50"]),
        ("250.00 300.00", ["250.00", "300.00"]),
        ("Due on May 5, 2024 at 14:30", ["5", "2024", "14:30"]),
    ],
)
def test_a_line_is_split_into_numbers(read_file, line, texts):
    page = draw_page({(15, 8): line}, (int(FONT.getlength(line)) + 30, 52))
    assert [text for _, text in get_captions_and_texts(read_file(page))] == texts


@pytest.mark.parametrize(
    ("line", "text", "doubt"),
    [
        ("Open 9:00 - 17:30", "17:30", "mark"),
        ("Discount - 3.50", "3.50", "mark"),
        ("45.00 -12.50", "-12.50", None),
        ("45.00        - 12.50", "-12.50", None),
    ],
)
def test_a_dash_between_spaces_is_ambiguous(read_file, line, text, doubt):
    last = read_file(draw_page({(60, 200): line}))["numbers"][-1]
    assert (last["text"], last["doubt"]) == (text, doubt)


@pytest.mark.parametrize("degrees", [0, 3])
def test_caption_in_a_table_is_the_row_or_the_column(read_file, degrees):
    rows = [
        ("Kind of goods", "Quantity", "Amount"),
        ("Toner", "12", "89.00"),
        ("Lamp", "30", "4.50"),
    ]
    cells = {
        (60 + 400 * column, 80 + 60 * row): text
        for row, texts in enumerate(rows)
        for column, text in enumerate(texts)
    }
    cells[60, 300] = (
        "All of these goods remain the property of the seller for 45 days after delivery."
    )
    page = draw_page(cells).rotate(degrees, Image.Resampling.BICUBIC, fillcolor=255)
    *table, (_, in_prose) = get_captions_and_texts(read_file(page))
    assert table == [("Toner", "12"), ("Amount", "89.00"), ("Lamp", "30"), ("Amount", "4.50")]
    assert in_prose == "45"


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotated_page_is_read_with_boxes_on_the_page_as_sent(read_file, degrees):
    page = draw_form(FIELDS).rotate(degrees, expand=True)
    response = read_file(page)
    assert get_captions_and_texts(response) == list(FIELDS.items())
    assert response["pages"][0]["rotation"] == degrees
    crop = page.crop(np.add(response["numbers"][1]["box"], (-9, -9, 9, 9)).tolist())
    assert read_file(crop.rotate(-degrees, expand=True))["text"] == "6,99"


def draw_small_print(lines, line_pitch, size):
    page, font = Image.new("L", size, 255), ImageFont.load_default(16)
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text((80, 100 + line_pitch * row), line, 0, font)
    return page


def test_sideways_page_of_small_print_is_read(read_file):
    lines = ["Sample Customer Ltd", "Harbour Road, Northtown", "Total payable within a month: 6,99"]
    response = read_file(draw_small_print(lines, 19, (900, 1280)).rotate(90, expand=True))
    assert (response["text"], response["pages"][0]["rotation"]) == ("6,99", 90)


def test_fragments_of_the_next_line_do_not_extend_digit_boxes():
    pixels = np.full((28, 60), 255, np.uint8)
    pixels[8:20, 10:50] = pixels[25:, 10:34] = 0  # five touching digits, and the next line
    crop = Crop(pixels, np.eye(2, 3) * (60, 28, 0))
    bottoms = 28 * find_character_boxes(crop, [14, 22, 30, 38, 46])[:, 3]
    assert bottoms == pytest.approx([20] * 5)


@pytest.mark.parametrize("text", ["6", "9", "9006"])
def test_lone_number_is_never_rotated(read_file, text):
    response = read_file(draw_page({(100, 150): text}, (300, 300)))
    assert (response["text"], response["pages"][0]["rotation"]) == (text, 0)


def test_small_print_is_read_beside_large_digits(read_file):
    page = Image.new("L", (2400, 2400), 255)
    ImageDraw.Draw(page).text((300, 300), "4852", 0, ImageFont.load_default(260))
    ImageDraw.Draw(page).text((300, 1800), "Deposit 731.40", 0, ImageFont.load_default(18))
    assert [number["text"] for number in read_file(page)["numbers"]] == ["4852", "731.40"]


def test_text_that_downscaling_destroys_is_an_error_and_a_region_reads_it(read_file):
    page = Image.new("L", (12000, 9000), 255)
    for row in range(6):
        ImageDraw.Draw(page).text(
            (900, 2000 + 33 * row), f"1207.{row}", 0, ImageFont.load_default(11)
        )
    data = encode_image(page, "TIFF", compression="packbits")
    with pytest.raises(InputError) as error:
        read_file(data)
    assert error.value.code == "text_too_small"
    assert len(read_file(data, region="800,1900,1100,2300")["numbers"]) == 6


def test_raised_cents_are_not_an_integer(read_file):
    page = draw_page({(40, 90): "Coffee"}, (600, 300))
    ImageDraw.Draw(page).text((300, 40), "12", 0, ImageFont.load_default(110))
    ImageDraw.Draw(page).text((430, 58), "99", 0, ImageFont.load_default(56))
    assert get_captions_and_texts(read_file(page)) == [("Coffee", "12.99")]


@pytest.mark.parametrize(("right", "is_confident"), [(152, False), (240, True)])
def test_number_that_a_region_cuts_is_not_confident(read_file, right, is_confident):
    response = read_file(
        draw_page({(100, 100): "4826135"}, (400, 240)), region=f"90,95,{right},140"
    )
    assert (response["text"][:3], response["confident"]) == ("482", is_confident)


def test_random_images_are_read_without_an_error(read_file):
    rng = np.random.default_rng(0)
    for case in range(30):
        height, width = (int(400 ** rng.random()) for _ in range(2))
        shape = (min(height, 20 * width), min(width, 20 * height), 3)[: rng.integers(2, 4)]
        image = Image.fromarray((rng.random(shape) < rng.random() ** 4).astype(np.uint8) * 255)
        for number in read_file(image, pattern=r"\d+\.\d" if case % 2 else None)["numbers"]:
            assert 0 <= number["probability"] <= 1


def test_pp_ocr_needs_no_torch_no_telemetry_and_no_code_that_downloads():
    script = """
import sys
from model.ocr.ppocr import PpOcr
import model.ocr.response
PpOcr(1, force_fp32=True)
print([name for name in ("torch", "openvino_telemetry", "rapidocr") if sys.modules.get(name)])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stdout.strip() == b"[]"
