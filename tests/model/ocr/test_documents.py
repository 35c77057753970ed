import numpy as np
import pytest
from PIL import Image

from model.errors import InputError
from model.images.arrays import Box
from model.images.decode import ImageLimits
from model.ocr import pdf_process
from model.ocr.documents import MAX_READ_PIXELS, open_document
from tests.documents import create_pdf, encode_pages, show_text
from tests.tiny import encode_image

PAGES = [Image.new("L", (80, 60), 255), Image.new("L", (400, 600), 90)]
LIMITS = ImageLimits()


def load_pages(data, limits=LIMITS, max_pages=10):
    document = open_document(data, limits, max_pages)
    return [document.load_page(page, area) for page, area in document.select_areas().items()]


def get_error_code(*arguments, **options):
    with pytest.raises(InputError) as error:
        load_pages(*arguments, **options)
    return error.value.code


@pytest.mark.parametrize("file_format", ["PDF", "TIFF"])
def test_pages_differ_in_size_and_pixels(file_format):
    document = open_document(encode_pages(PAGES, file_format), LIMITS, 2)
    assert document.sizes == [page.size for page in PAGES]
    image = document.render(2, document.select_areas(Box(350, 100, 900, 140), 2)[2])
    assert (image.pixels.shape[:2], image.area) == ((40, 50), (350, 100, 400, 140))
    assert image.pixels.mean() == pytest.approx(90, abs=2)


def test_limits_apply_to_every_page():
    pdf, tiff = encode_pages(PAGES, "PDF"), encode_pages(PAGES, "TIFF")
    assert get_error_code(pdf, max_pages=1) == get_error_code(tiff, max_pages=1) == "too_many_pages"
    assert get_error_code(tiff, ImageLimits(max_pixels=10_000)) == "too_many_pixels"


def test_huge_pdf_page_is_rendered_within_max_pixels():
    (page,) = load_pages(create_pdf("", size=(4000, 4000)), ImageLimits(max_pixels=10_000))
    assert page.image.pixels.shape[:2] == (100, 100)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, about the part that is missing
@pytest.mark.parametrize(
    ("file_format", "code"), [("PDF", "damaged_pdf"), ("TIFF", "damaged_image")]
)
def test_truncated_file_is_rejected(file_format, code):
    data = encode_pages(PAGES, file_format)
    assert get_error_code(data[: len(data) // 2]) == code


def test_encrypted_pdf_is_rejected():
    keys = b"/O <%s> /U <%s>" % (b"ab" * 32, b"cd" * 32)
    lock = b"trailer\n<< /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 %s >>" % keys
    data = encode_pages(PAGES, "PDF").replace(b"trailer\n<<", lock)
    assert get_error_code(data) == "locked_pdf"


def test_dynamic_xfa_form_is_rejected():
    entries = "/NeedsRendering true/AcroForm<</Fields[]/XFA 4 0 R>>"
    assert (
        get_error_code(create_pdf(show_text(20, 150, "Please wait..."), catalog_entries=entries))
        == "xfa_form"
    )


def test_undecodable_scan_is_an_error_and_a_blank_scan_is_not():
    content = "300 0 0 200 0 0 cm /I Do"
    assert get_error_code(create_pdf(content, jpeg=(b"not a JPEG", (80, 60)))) == "damaged_pdf"
    (page,) = load_pages(create_pdf(content, jpeg=(encode_image(PAGES[0], "JPEG"), (80, 60))))
    assert page.image.pixels.min() == 255


def test_pdf_worker_is_replaced_after_it_dies():
    data = create_pdf(show_text(20, 150, "12"))
    load_pages(data)
    for process in pdf_process._idle_processes:
        process.kill()
        process.wait()
    assert load_pages(data)[0].words[0].text == "12"


def test_huge_image_is_downscaled_and_keeps_its_coordinates():
    (page,) = load_pages(encode_image(Image.new("1", (6000, 6000))))
    assert page.image.pixels.size == MAX_READ_PIXELS
    assert np.array_equal(page.image.to_page, [[2, 0, 0], [0, 2, 0]])
