import pytest
from PIL import Image
from PIL.ExifTags import Base

from model.images.decode import open_image
from model.images.embedded_metadata import read_embedded_metadata
from tests.service.cli.indexing import add_xmp, make_xmp
from tests.tiny import encode_image

IMAGE = Image.new("RGB", (24, 16))
PROPERTIES = (
    "<dc:subject><rdf:Bag><rdf:li>Köln</rdf:li><rdf:li>R&amp;D</rdf:li><rdf:li>Köln</rdf:li>"
    "</rdf:Bag></dc:subject><dc:title><rdf:Alt><rdf:li xml:lang='x-default'>Opening\n day</rdf:li>"
    "<rdf:li xml:lang='de'>Eröffnung</rdf:li></rdf:Alt></dc:title>"
)


def read_fields(file):
    return read_embedded_metadata(open_image(file))


def make_iptc_jpeg(*datasets):
    records = b"".join(
        bytes([0x1C, 2, key]) + len(data).to_bytes(2) + data for key, data in datasets
    )
    payload = b"Photoshop 3.0\08BIM\4\4\0\0" + len(records).to_bytes(4) + records
    jpeg = encode_image(IMAGE, "JPEG")
    return jpeg[:2] + b"\xff\xed" + (len(payload) + 2).to_bytes(2) + payload + jpeg[2:]


def make_exif_jpeg(**tags):
    exif = Image.Exif()
    exif.update({Base[name]: value for name, value in tags.items()})
    return encode_image(IMAGE, "JPEG", exif=exif)


@pytest.mark.parametrize("image_format", ["JPEG", "WEBP", "HEIF", "AVIF"])
def test_xmp(image_format):
    file = encode_image(IMAGE, image_format, xmp=make_xmp(PROPERTIES))
    assert read_fields(file) == {"title": "Opening day", "keywords": ["Köln", "R&D"]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_iptc_supplies_the_fields_that_xmp_lacks(encoding):
    file = make_iptc_jpeg((25, b"fair"), (25, b"stand"), (120, "Café".encode(encoding)))
    assert read_fields(file) == {"description": "Café", "keywords": ["fair", "stand"]}
    expected = {"title": "Opening day", "description": "Café", "keywords": ["Köln", "R&D"]}
    assert read_fields(add_xmp(file, PROPERTIES)) == expected


def test_exif_and_windows_tags():
    file = make_exif_jpeg(
        ImageDescription="Café".encode(),
        XPTitle="東京\0".encode("utf-16-le"),
        XPKeywords="red; old\0".encode("utf-16-le"),
    )
    assert read_fields(file) == {"title": "東京", "description": "Café", "keywords": ["red", "old"]}


@pytest.mark.parametrize("description", ["OLYMPUS DIGITAL CAMERA   ", "SONY DSC", "      "])
def test_camera_default_description_is_ignored(description):
    assert read_fields(make_exif_jpeg(ImageDescription=description)) == {}


def test_malformed_xmp_is_ignored_and_long_text_is_truncated():
    file = add_xmp(make_iptc_jpeg((120, "é".encode() * 5000)), "<dc:title>unclosed")
    assert read_fields(file) == {"description": "é" * 1500}
