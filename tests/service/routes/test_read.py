from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFont

from tests.digits import load_sample_digits
from tests.documents import create_pdf, draw_form, encode_pages, show_text
from tests.service.raw_http import get_status_and_code
from tests.service.serving import serve
from tests.tiny import encode_image, make_random_png

FONT = ImageFont.load_default(90)
FIELDS = {"Date": "12/03/2026", "Net amount": "1,250.00", "Discount": "5%", "Balance": "(62.50)"}


def draw_number(text, size=(2600, 1500), origin=(1500, 400), foreground="navy", background="ivory"):
    image = Image.new("RGB", size, background)
    ImageDraw.Draw(image).text(origin, text, foreground, FONT)
    return image


def post_read(server, file, **options):
    """POST `file`, which is an image or bytes, to /read with `options` as the query."""
    content = encode_image(file) if isinstance(file, Image.Image) else file
    return server.client.post("/read", content=content, params=options)


def read_file(server, file, **options):
    return post_read(server, file, **options).raise_for_status().json()


def get_fields(response, *names):
    """Return a tuple of these fields for each number."""
    return [tuple(number[name] for name in names) for number in response["numbers"]]


@pytest.mark.parametrize("text", ["7", "-5", "2027", "-1,207.50", "12:30", "4000123456789017"])
def test_printed_number_is_read_exactly(digits_server, text):
    response = read_file(digits_server, draw_number(text, origin=(900, 400)))
    assert (response["text"], response["confident"]) == (text, True)
    assert [digit["label"] for digit in response["digits"]] == list(filter(str.isdigit, text))
    assert response["model"]["name"] == "digits"


@pytest.mark.parametrize("colors", [("white", "black"), ("blue", "yellow"), ("red", "green")])
def test_number_is_read_in_any_colors(digits_server, colors):
    image = draw_number("3816", (260, 120), (20, 5), *colors)
    assert read_file(digits_server, image)["text"] == "3816"


def test_handwritten_numbers_are_read(digits_server):
    images, labels = load_sample_digits()
    correct_count = 0
    for indices in np.arange(100).reshape(20, 5):
        image = Image.fromarray(255 - np.hstack(images[indices, :, 3:-3]))
        expected = "".join(map(str, labels[indices]))
        correct_count += read_file(digits_server, image)["text"] == expected
    assert correct_count >= 18


def test_boxes_use_full_size_coordinates_after_exif_rotation(digits_server):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = draw_number("408").transpose(Image.Transpose.ROTATE_90)
    response = read_file(digits_server, encode_image(image, "JPEG", exif=exif))
    assert response["text"] == "408"
    for index, digit in enumerate(response["digits"]):
        left = 1500 + FONT.getlength("408"[:index])
        expected = np.add(FONT.getbbox(digit["label"]), (left, 400) * 2)
        assert digit["box"] == pytest.approx(expected, abs=12)


def test_blank_page_has_empty_text(digits_server):
    response = read_file(digits_server, draw_number(""))
    assert (response["text"], response["confident"], response["digits"]) == ("", False, [])


@pytest.mark.parametrize("text", ["PAYMENT", "4K7"])
def test_text_with_letters_is_not_confident(digits_server, text):
    assert not read_file(digits_server, draw_number(text))["confident"]


def test_single_letter_is_not_confident(digits_server):
    images = [draw_number(letter, (120, 120), (30, 5)) for letter in "CUeJTYah"]
    assert not any(read_file(digits_server, image)["confident"] for image in images)


def test_segments_of_a_large_digit_are_not_removed_as_ruled_lines(digits_server):
    pixels = np.full((170, 120), 20, np.uint8)
    for top in (22, 82, 142):
        pixels[top : top + 7, 32:84] = 240
    for left, top in ((24, 28), (24, 88), (85, 88)):
        pixels[top : top + 56, left : left + 7] = 240
    assert read_file(digits_server, Image.fromarray(pixels))["text"] == "6"


def test_corrupt_image_is_rejected(digits_server):
    response = post_read(digits_server, make_random_png(0)[:200])
    assert get_status_and_code(response) == (422, "damaged_image")


@pytest.mark.parametrize(
    "text",
    ["(250)", "50%", "-.5", "42.50-", "+3.5%", "3/4", "2/5/2024", "2024-05-02", "(1,200.00)"],
)
def test_signs_and_separators_are_preserved(digits_server, text):
    image = draw_number(text, (int(FONT.getlength(text)) + 60, 125), (30, 5))
    response = read_file(digits_server, image)
    assert (response["text"], response["confident"]) == (text, True)


def test_trailing_dash_of_a_handwritten_amount_is_dropped(digits_server):
    images, labels = load_sample_digits()
    pixels = np.hstack([*images[:4, :, 3:-3], np.zeros((28, 30), np.uint8)])
    pixels[14:16, -27:-4] = 255
    response = read_file(digits_server, Image.fromarray(255 - pixels))
    assert response["text"] == "".join(map(str, labels[:4]))


def test_two_columns_are_two_numbers_and_neither_is_dominant(digits_server):
    response = read_file(digits_server, draw_number("12             350", (700, 120), (30, 5)))
    assert get_fields(response, "text", "confident") == [("12", True), ("350", True)]
    assert (response["confident"], response["doubt"]) == (False, "rival")


@pytest.mark.parametrize("above", [False, True])
def test_each_form_field_has_its_caption(digits_server, above):
    response = read_file(digits_server, draw_form(FIELDS, above=above))
    assert get_fields(response, "caption", "text") == list(FIELDS.items())
    assert all(number["confident"] for number in response["numbers"])


@pytest.mark.parametrize("file_format", ["PDF", "TIFF"])
def test_every_page_is_read(digits_server, file_format):
    pages = [draw_form({"Rent": "740"}), draw_form({}), draw_form({"Total": "19.90"})]
    data = encode_pages(pages, file_format)
    response = read_file(digits_server, data)
    actual = get_fields(response, "page", "caption", "text")
    assert actual == [(1, "Rent", "740"), (3, "Total", "19.90")]
    assert response["pages"] == [{"width": 900, "height": 600, "rotation": 0, "source": "ocr"}] * 3
    expected_box = read_file(digits_server, pages[2])["box"]
    assert response["numbers"][1]["box"] == pytest.approx(expected_box, abs=3)

    assert read_file(digits_server, data, page=3)["numbers"] == response["numbers"][1:]
    jpeg = digits_server.client.post("/read/page?page=3", content=data).content
    rendering = Image.open(BytesIO(jpeg)).convert("L")
    assert np.abs(np.subtract(rendering, pages[2], dtype=float)).mean() < 1
    assert get_status_and_code(post_read(digits_server, data, page=4)) == (422, "no_such_page")


def test_crops_are_read_concurrently_with_a_document(digits_server):
    data = encode_pages([draw_form(FIELDS)] * 4, "TIFF")
    crop, crop_count = draw_number("38", (160, 120), (20, 5)), 0
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(read_file, digits_server, data)
        while not future.done():
            crop_count += read_file(digits_server, crop)["text"] == "38"
    assert len(future.result()["numbers"]) == 4 * len(FIELDS)
    assert crop_count > 4


@pytest.mark.parametrize("is_comma_separated", [False, True])
def test_region_selects_a_number_and_boxes_use_page_coordinates(digits_server, is_comma_separated):
    form = draw_form(FIELDS)
    expected_box = read_file(digits_server, form)["numbers"][1]["box"]
    edges = np.add(expected_box, (-20, -15, 2000, 15)).tolist()
    region = ",".join(map(str, edges)) if is_comma_separated else edges
    response = read_file(digits_server, form, region=region)
    assert get_fields(response, "text", "confident") == [("1,250.00", True)]
    assert response["box"] == pytest.approx(expected_box, abs=4)


@pytest.mark.parametrize("region", ["1,2,3", "9,0,1,5", "a,b,c,d", "0,0,inf,5", "40,0,90,9"])
def test_invalid_region_is_rejected(digits_server, region):
    response = post_read(digits_server, make_random_png(0), region=region)
    assert get_status_and_code(response) == (422, "bad_region")


@pytest.mark.parametrize(
    ("pattern", "texts"), [(r"\d\d/\d\d/\d{4}", ["12/03/2026"]), (r"\d+%", ["5%"]), (r"\d{3}", [])]
)
def test_pattern_filters_the_numbers_of_a_page(digits_server, pattern, texts):
    response = read_file(digits_server, draw_form(FIELDS), pattern=pattern)
    assert [number["text"] for number in response["numbers"]] == texts


def test_caption_option_selects_a_number_of_a_digital_pdf(digits_server):
    rows = [("Item", "Debit", "Credit"), ("Rent", "-$800.00", ""), ("Payroll", "", "1,917.59")]
    content = "".join(
        show_text(20 + 90 * column, 150 - 20 * row, text)
        for row, texts in enumerate(rows)
        for column, text in enumerate(texts)
    )
    response = read_file(digits_server, create_pdf(content), caption="debit")
    actual = get_fields(response, "token", "value", "row_label", "column_label")
    assert actual == [("-$800.00", "-800.00", "Rent", "Debit")]
    assert response["pages"][0]["source"] == "text_layer"


def test_invalid_caption_regex_is_rejected(digits_server):
    response = post_read(digits_server, make_random_png(0), caption="(")
    assert get_status_and_code(response) == (422, "bad_pattern")


def test_decimal_point_that_a_pattern_inserts_is_not_confident(digits_server):
    image = draw_number("70382", (320, 120), (20, 5))
    response = read_file(digits_server, image, pattern=r"\d+\.\d")
    assert (response["text"], response["doubt"]) == ("7038.2", "mark")


def test_model_without_a_line_tower_reads_a_form(tiny_model):
    with serve(model=tiny_model) as server:
        response = read_file(server, draw_form(FIELDS))
    assert get_fields(response, "caption", "text") == list(FIELDS.items())
    assert all(number["confident"] for number in response["numbers"])
