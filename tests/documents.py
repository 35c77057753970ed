"""Generates test documents: images of forms, multi-page files and PDFs with a text layer."""

from PIL import Image, ImageDraw, ImageFont

from tests.tiny import encode_image

FONT = ImageFont.load_default(30)


def draw_form(fields, *, above=False):
    """Draw a titled page. Each caption in `fields` is left of its text, or `above` it."""
    page = Image.new("L", (900, 600), 255)
    draw = ImageDraw.Draw(page)
    draw.text((60, 30), "Statement of expenses", 0, FONT)
    for row, (caption, text) in enumerate(fields.items()):
        top = 110 + 100 * row
        draw.text((60, top), f"{caption}:", 0, FONT)
        draw.text((70, top + 40) if above else (480, top), text, 0, FONT)
    return page


def encode_pages(pages, file_format):
    first, *others = (page.copy() for page in pages)  # saving leaves its options on an image
    return encode_image(first, file_format, save_all=True, append_images=others, resolution=200)


def draw_page(texts, size=(1300, 420)):
    """Return a white page that has each of `texts` at its (x, y) position."""
    page = Image.new("L", size, 255)
    for position, text in texts.items():
        ImageDraw.Draw(page).text(position, text, 0, FONT)
    return page


def show_text(x, y, text, size=12, font="F"):
    """Return PDF operators that draw `text`. The font F is Helvetica, and M is Courier."""
    escaped = text.replace("(", r"\(").replace(")", r"\)")
    return f"BT /{font} {size} Tf {x} {y} Td ({escaped}) Tj ET "


def create_pdf(content, *, size=(300, 200), page_entries="", catalog_entries="", jpeg=None):
    """Return a one-page PDF with these operators. `jpeg` is (bytes, size), and is named /I.

    The font U is Helvetica, with a /ToUnicode map that sends the digits to private-use characters.
    """

    def create_stream(data, entries=""):
        return b"<<%s/Length %d>>stream\n%s\nendstream" % (entries.encode(), len(data), data)

    jpeg_data, (width, height) = jpeg or (b"", (1, 1))
    image = f"/Subtype/Image/Width {width}/Height {height}/BitsPerComponent 8"
    fonts = "/F<<{0}/Helvetica>>/M<<{0}/Courier>>/U<<{0}/Helvetica/ToUnicode 6 0 R>>".format(
        "/Type/Font/Subtype/Type1/Encoding/WinAnsiEncoding/BaseFont"
    )
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog_entries}>>".encode(),
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {size[0]} {size[1]}]/Contents 4 0 R{page_entries}"
        f"/Resources<</Font<<{fonts}>>/XObject<</I 5 0 R>>>>>>".encode(),
        create_stream(content.encode("cp1252")),
        create_stream(jpeg_data, f"{image}/ColorSpace/DeviceGray/Filter/DCTDecode"),
        create_stream(b"1 beginbfrange <30> <39> <E000> endbfrange"),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % item for item in enumerate(objects, 1))
    return b"%PDF-1.7\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF"  # PDFium rebuilds the xref
