import numpy as np
import pytest

from model.images.decode import ImageLimits
from model.ocr.documents import open_document
from tests.documents import create_pdf, draw_page, show_text
from tests.tiny import encode_image

TOTAL = show_text(30, 150, "Total: 1,207.50")


def get_texts(response):
    return [number["text"] for number in response["numbers"]]


def test_ruled_table_needs_no_recognition():
    rules = (
        "0.8 g 20 140 200 30 re f 0 g 20 110 200 60 re 20 140 m 220 140 l 140 110 m 140 170 l S "
    )
    document = open_document(create_pdf(rules + TOTAL), ImageLimits(), 1)
    page = document.load_page(1, document.select_areas()[1])
    assert ([word.text for word in page.words], page.image) == (["Total:", "1,207.50"], None)


def test_narrow_ruled_cells_need_no_recognition():
    cells = "".join(f"{30 + 18 * x} {100 - 14 * y} 18 14 re " for x in range(5) for y in range(3))
    document = open_document(create_pdf(f"{cells}S {show_text(35, 103, '7')}"), ImageLimits(), 1)
    page = document.load_page(1, document.select_areas()[1])
    assert ([word.text for word in page.words], page.image) == (["7"], None)


@pytest.mark.parametrize("page_rotation", [0, 90, 180, 270])
def test_box_bounds_the_digits_on_the_page_as_displayed(read_file, page_rotation):
    data = create_pdf(show_text(30, 150, "1207"), page_entries=f"/Rotate {page_rotation}")
    response, document = read_file(data), open_document(data, ImageLimits(), 1)
    ys, xs = np.nonzero(document.render(1, document.select_areas()[1]).pixels[..., 0] < 128)
    assert response["box"] == pytest.approx([xs.min(), ys.min(), xs.max(), ys.max()], abs=3)
    assert (response["value"], response["probability"]) == ("1207", 1)
    assert (response["pages"][0]["rotation"], response["pages"][0]["source"]) == (
        -page_rotation % 360,
        "text_layer",
    )


@pytest.mark.parametrize(
    "hidden",
    [
        "3 Tr " + show_text(30, 100, "999") + "0 Tr ",
        "1 g " + show_text(30, 100, "999") + "0 g ",
        show_text(30, 100, "999") + "1 g 20 90 99 30 re f 0 g ",
        show_text(400, 100, "999"),
        show_text(30, 150, "Total: 9,999.99") + "1 g 20 140 200 30 re f 0 g ",
    ],
    ids=["invisible", "white", "covered", "off the page", "patched"],
)
def test_hidden_text_is_not_read(read_file, hidden):
    assert get_texts(read_file(create_pdf(hidden + TOTAL))) == ["1,207.50"]


def test_unmappable_text_is_recognized(read_file):
    response = read_file(create_pdf(TOTAL + show_text(30, 100, "Account: 88431", font="U")))
    assert [(number["caption"], number["text"]) for number in response["numbers"]] == [
        ("Total", "1,207.50"),
        ("Account", "88431"),
    ]
    assert response["pages"][0]["source"] == "mixed"


def test_embedded_image_is_recognized_and_labelled_by_the_text_layer(read_file):
    image = draw_page({(10, 8): "463.20"}, (150, 50))
    content = TOTAL + show_text(30, 100, "Deposit") + "q 60 0 0 20 150 94 cm /I Do Q"
    numbers = read_file(create_pdf(content, jpeg=(encode_image(image, "JPEG"), image.size)))[
        "numbers"
    ]
    assert [(number["row_label"], number["text"]) for number in numbers] == [
        ("Total", "1,207.50"),
        ("Deposit", "463.20"),
    ]


def test_filled_field_is_recognized(read_file):
    field = "<</Subtype/Widget/FT/Tx/T(a)/V(5812.40)/Rect[120 90 220 115]/DA(/Helv 14 Tf 0 g)/F 4>>"
    data = create_pdf(
        show_text(30, 98, "Deposit"),
        page_entries=f"/Annots[{field}]",
        catalog_entries="/AcroForm<</Fields[]/NeedAppearances true>>",
    )
    response = read_file(data)
    assert (response["caption"], response["text"]) == ("Deposit", "5812.40")


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (show_text(30, 150, "$19") + show_text(50, 154, "99", 8), ["19.99"]),
        (show_text(30, 150, "19.50") + show_text(60, 154, "2", 8), ["19.50", "2"]),
        (show_text(30, 150, "1\xa0250,00 €   2.000"), ["1250.00", "2000"]),
        (show_text(30, 150, "Gas 412,55", font="M"), ["412.55"]),
        ("BT /F 8 Tf 30 150 Td (71) Tj /F 18 Tf (') Tj /F 8 Tf (279.76) Tj ET", ["71279.76"]),
    ],
    ids=["raised cents", "footnote", "no-break space", "monospace", "taller separator"],
)
def test_characters_are_grouped_into_numbers(read_file, content, values):
    assert [number["value"] for number in read_file(create_pdf(content))["numbers"]] == values


def test_cells_with_narrow_padding_are_separate(read_file):
    content = show_text(30, 150, "Pos") + show_text(60, 150, "Item") + show_text(200, 150, "Price")
    content += show_text(44, 130, "1") + show_text(60, 130, "Toner") + show_text(200, 130, "4.50")
    assert read_file(create_pdf(content))["numbers"][-1]["row_label"] == "Toner"


def test_small_text_on_a0_is_read(read_file):
    assert get_texts(
        read_file(create_pdf(show_text(300, 1400, "1207.5", 5), size=(3370, 2384)))
    ) == ["1207.5"]


def test_bytes_before_the_header_are_allowed(read_file):
    assert get_texts(read_file(b"Content-Type: application/pdf\n\n" + create_pdf(TOTAL))) == [
        "1,207.50"
    ]


def test_caption_option_searches_labels_in_any_case(read_file):
    data = create_pdf(TOTAL + show_text(30, 100, "Account: 88431"))
    response = read_file(data, caption="^tot|due")
    assert (get_texts(response), response["confident"]) == (["1,207.50"], True)
