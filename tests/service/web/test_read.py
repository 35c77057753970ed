"""The Read view."""

import csv
import re

import pytest
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect

from tests.service.web.actions import (
    choose_files,
    draw_stroke,
    draw_touch_stroke,
    drop_paths,
    expect_loaded_images,
    get_button,
    get_notices,
    get_phone_options,
    open_view,
    submit_input,
    undo_operation,
)
from tests.service.web.data import (
    make_file,
)
from tests.tiny import encode_image

PAGE_SIZE = (1600, 1200)  # the preview's aspect ratio
INVOICE = {"Subtotal": "1,250.00", "Discount": "-40.50", "Total": "1,209.50"}
ROW_CENTERS = (0.25, 0.5, 0.75)  # as fractions of the height
COLUMN_CENTER = 0.7  # of the numbers, as a fraction of the width
MIDDLE_NUMBER_DRAG = [(0.5, 0.4), (0.7, 0.5), (0.9, 0.6)]


def draw_form(numbers_by_caption):
    image = Image.new("L", PAGE_SIZE, "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(64)
    width, height = PAGE_SIZE
    for (caption, number), center in zip(numbers_by_caption.items(), ROW_CENTERS, strict=False):
        draw.text((300, center * height), caption, "black", font, "lm")
        draw.text((COLUMN_CENTER * width, center * height), number, "black", font, "mm")
    return image


def make_invoice_png():
    return make_file("invoice.png", encode_image(draw_form(INVOICE)))


def encode_pdf(*pages):
    first_page, *other_pages = map(draw_form, pages)
    return encode_image(first_page, "PDF", save_all=True, append_images=other_pages, resolution=200)


def mock_invoice_response(page, *overrides):
    """Mock /read with the numbers of `INVOICE`, one for each dict in `overrides`.

    No real image is certain to give a particular uncertain or missing number.
    """
    numbers = [
        {
            "text": text,
            "token": text,
            "value": text.replace(",", ""),
            "caption": caption,
            "row_label": caption,
            "column_label": "Amount",
            "confident": True,
            "probability": 0.9,
            "doubt": None,
            "page": 1,
            "box": [1000, center * PAGE_SIZE[1] - 30, 1240, center * PAGE_SIZE[1] + 30],
        }
        | override
        for (caption, text), center, override in zip(
            INVOICE.items(), ROW_CENTERS, overrides, strict=False
        )
    ]
    pages = [{"width": PAGE_SIZE[0], "height": PAGE_SIZE[1], "rotation": 0, "source": "ocr"}]
    response = {"numbers": numbers, "pages": pages}
    page.route("**/read", lambda route: route.fulfill(json=response), times=1)


def get_number_inputs(page):
    return page.locator("#numbers .text")


def expect_values(inputs, expected):
    expect(inputs).to_have_count(len(expected))
    for index, value in enumerate(expected):
        expect(inputs.nth(index)).to_have_value(value)


def expect_numbers(page, *expected):
    expect_values(get_number_inputs(page), expected)


def expect_box_centers(page, centers):
    expect(page.locator("#preview-image:visible, #drawing-pad:visible")).to_be_visible()
    expect(page.locator("#number-boxes rect")).to_have_count(len(centers))
    preview = page.locator("#preview").bounding_box()
    for rect, center in zip(page.locator("#number-boxes rect").all(), centers, strict=True):
        box = rect.bounding_box()
        x = (box["x"] + box["width"] / 2 - preview["x"]) / preview["width"]
        y = (box["y"] + box["height"] / 2 - preview["y"]) / preview["height"]
        assert (x, y) == pytest.approx(center, abs=0.04)


def expect_crops(page, count):
    """Assert that `count` crops are drawn, each with both dark and light pixels."""
    page.wait_for_function(
        """(count) => [...document.querySelectorAll("#numbers canvas")].filter((canvas) => {
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            const levels = data.filter((_, index) => index % 4 === 0);
            return levels.some((level) => level < 60) && levels.some((level) => level > 200);
        }).length === count""",
        arg=count,
    )


def download_csv(page):
    with page.expect_download() as download:
        page.locator("#download").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return download.value.suggested_filename, list(csv.DictReader(file))


def get_columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_every_number_has_a_box_a_caption_and_a_crop(empty_digits_server, open_page):
    page = open_page(empty_digits_server, "/#view=read")
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation
    rotated_jpeg = encode_image(draw_form(INVOICE).rotate(90, expand=True), "JPEG", exif=exif)
    choose_files(page, "Choose image", make_file("invoice.jpg", rotated_jpeg, "image/jpeg"))
    expect_numbers(page, *INVOICE.values())
    expect_values(page.locator("#numbers .caption-text"), list(INVOICE))
    expect_box_centers(page, [(COLUMN_CENTER, center) for center in ROW_CENTERS])
    expect_crops(page, 3)

    get_button(page, "Clear").click()
    expect_box_centers(page, [])
    for left in (0.3, 0.55):
        draw_stroke(page, [(left, 0.35), (left + 0.16, 0.35), (left + 0.06, 0.65)])
    expect_numbers(page, "77")
    expect_box_centers(page, [(0.505, 0.5)])


def test_region_adds_to_the_results(empty_digits_server, open_page):
    page = open_page(empty_digits_server, "/#view=read")
    mock_invoice_response(page, {})
    choose_files(page, "Choose image", make_invoice_png())
    expect_numbers(page, "1,250.00")
    for expected_notice in ("Added 1 number from the region", "no new number"):
        draw_stroke(page, MIDDLE_NUMBER_DRAG)
        expect(get_notices(page)).to_contain_text(expected_notice)
        expect_numbers(page, "1,250.00", "-40.50")

    draw_stroke(page, [(0.5, 0.05), (0.9, 0.15)])
    expect(get_notices(page)).to_contain_text("No digits were found in that region")
    get_button(page, "Type it in").click()
    page.keyboard.type("7\n")
    expect_numbers(page, "7", "1,250.00", "-40.50")


def test_touch_selects_a_region_only_in_selection_mode(empty_digits_server, open_page):
    page = open_page(empty_digits_server, "/#view=read", **get_phone_options())
    mock_invoice_response(page, {})
    choose_files(page, "Choose image", make_invoice_png())
    expect_numbers(page, "1,250.00")
    draw_touch_stroke(page, MIDDLE_NUMBER_DRAG)
    expect(get_notices(page)).to_be_empty()
    get_button(page, "Select a region").click()
    draw_touch_stroke(page, MIDDLE_NUMBER_DRAG)
    expect_numbers(page, "1,250.00", "-40.50")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_several_pdfs_are_read_paged_and_exported(empty_digits_server, open_page, tmp_path):
    contents = {
        "bills.pdf": encode_pdf(INVOICE, {"Due": "75"}),
        "cut.pdf": encode_pdf(INVOICE)[:300],
        "rent.pdf": encode_pdf({"Rent": "800.00"}),
    }
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
    page = open_page(empty_digits_server)
    drop_paths(page, "#preview", [tmp_path / name for name in contents])
    expect_numbers(page, *INVOICE.values(), "75")
    expect(page.locator("#page-number")).to_have_text("Page 1 of 2")
    get_number_inputs(page).last.click()
    expect(page.locator("#page-number")).to_have_text("Page 2 of 2")
    expect_box_centers(page, [(COLUMN_CENTER, ROW_CENTERS[0])])
    get_button(page, "Previous page").press("Enter")
    expect_box_centers(page, [(COLUMN_CENTER, center) for center in ROW_CENTERS])
    expect(get_button(page, "Next page")).to_be_focused()

    get_button(page, "cut.pdf Not read").click()
    expect(page.locator("#ocr-note")).to_contain_text("PDF")
    name, rows = download_csv(page)
    assert name == "numbers.csv"
    assert list(rows[0])[-4:] == ["token", "value", "row_label", "column_label"]
    assert get_columns(rows, "file", "page", "caption", "text") == [
        *[("bills.pdf", "1", *line) for line in INVOICE.items()],
        ("bills.pdf", "2", "Due", "75"),
        ("cut.pdf", "", "", ""),
        ("rent.pdf", "1", "Rent", "800.00"),
    ]
    assert [row["file"] for row in rows if row["error"]] == ["cut.pdf"]


def test_review_by_keyboard_survives_a_view_change_and_is_exported(empty_digits_server, open_page):
    uncertain = {"confident": False, "doubt": "digit"}
    page = open_page(empty_digits_server, "/#view=read")
    mock_invoice_response(page, uncertain, {}, uncertain)
    choose_files(page, "Choose image", make_invoice_png())
    expect(page.locator("#ocr-note")).to_contain_text("2 to check")
    for index in (0, 2, 0):
        page.keyboard.press("n")
        expect(get_number_inputs(page).nth(index)).to_be_focused()
    page.keyboard.type("1,350\n")  # ambiguous by itself; the other values have a decimal point
    expect(get_number_inputs(page).last).to_be_focused()
    page.keyboard.press("Enter")
    expect(get_button(page, "Download CSV")).to_be_focused()

    get_button(page, "Delete -40.50").click()
    undo_operation(page, "Undone")
    get_button(page, "Delete -40.50").click()
    get_button(page, "Add a number").click()
    page.keyboard.type("(12.30)\n")
    page.locator("#numbers .caption-text").last.fill("Refund")
    open_view(page, "Classify")
    get_button(page, "Clear").click()
    open_view(page, "Read")
    get_button(page, "Clear").click()
    undo_operation(page, "Undone: Closed invoice.png")

    name, rows = download_csv(page)
    assert name == "invoice.csv"
    assert get_columns(rows, "caption", "text", "value", "confident", "probability", "review") == [
        ("Subtotal", "1,350", "1350", "true", "", "corrected"),
        ("Total", "1,209.50", "1209.50", "true", "0.9000", "confirmed"),
        ("Refund", "(12.30)", "-12.30", "true", "", "added"),
    ]


def test_pattern_filters_the_numbers_and_keeps_corrections(empty_digits_server, open_page):
    page = open_page(empty_digits_server, "/#view=read")
    mock_invoice_response(page, {}, {}, {})
    choose_files(page, "Choose image", make_invoice_png())
    get_number_inputs(page).last.fill("9")
    submit_input(page, "Pattern", "(")
    expect(page.locator("#ocr-status")).to_contain_text("not a supported regular expression")
    submit_input(page, "Pattern", r"1,\d{3}\.\d\d")
    expect_numbers(page, "1,250.00", "9")
    expect(page.locator("#command")).to_contain_text("pattern=1,")


def test_try_again_loads_the_numbers_and_the_page_image(empty_digits_server, open_page):
    read_routes = re.compile(r"/read(/page)?$")
    page = open_page(empty_digits_server, "/#view=read")
    page.route(read_routes, lambda route: route.abort())
    choose_files(page, "Choose image", make_invoice_png())
    for selector in ("#ocr-status", "#preview"):
        expect(page.locator(selector)).to_contain_text("cannot be reached")
    page.unroute(read_routes)
    mock_invoice_response(page, {})
    get_button(page.locator("#ocr-status"), "Try again").click()
    expect_numbers(page, "1,250.00")
    expect_loaded_images(page.get_by_alt_text("invoice.png"), 1)
    expect_crops(page, 1)


def test_uncertain_number_has_a_reason_and_csv_has_no_formula(empty_digits_server, open_page):
    caption = '=HYPERLINK("http://x";"é, y")'
    page = open_page(empty_digits_server)
    choose_files(page, "Choose image", make_file("blank.png", encode_image(draw_form({}))))
    open_view(page, "Read")
    expect(page.locator("#ocr-note")).to_contain_text("No digits were found")
    get_button(page, "Clear").click()

    override = {"confident": False, "doubt": "mark", "caption": caption, "text": "-1-2"}
    mock_invoice_response(page, override)
    choose_files(page, "Choose image", make_invoice_png())
    expect(page.locator("#ocr-headline")).to_have_text("Not sure")
    expect(page.locator("#ocr-note")).to_contain_text("but a point, comma or sign is not")
    expect(page.locator("#numbers .uncertain .caption-text")).to_have_value(caption)
    expect(page.locator("#number-boxes .uncertain")).to_have_count(1)
    _, rows = download_csv(page)
    assert get_columns(rows, "caption", "text", "confident") == [(f"'{caption}", "'-1-2", "false")]
