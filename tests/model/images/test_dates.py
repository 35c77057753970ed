import struct
import zlib

import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from model.images.dates import read_capture_time, read_date_taken
from model.images.decode import decode_image, get_oriented_size, open_image
from tests.tiny import encode_image

IMAGE = Image.new("RGB", (24, 16))
FORMATS = ["JPEG", "PNG", "HEIF", "WEBP", "AVIF", "TIFF"]


def make_exif(orientation=1, **tags):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    exif.get_ifd(IFD.Exif).update({Base[name]: value for name, value in tags.items()})
    return exif.tobytes()


def make_png_with_trailing_chunk(kind, content):
    png, checksum = encode_image(IMAGE), zlib.crc32(kind + content)
    chunk = struct.pack(f">I4s{len(content)}sI", len(content), kind, content, checksum)
    return png[:-12] + chunk + png[-12:]


@pytest.mark.parametrize(
    ("original", "offset", "taken"),
    [
        ("2021:07:04 18:30:05", "-05:00", "2021-07-04T18:30:05-05:00"),
        ("2021:07:04 18:30:05\0", "   :  ", "2021-07-04T18:30:05"),
        ("2021-07-04 18:30:05", "", "2021-07-04T18:30:05"),
        ("0000:00:00 00:00:00", "-05:00", "2024-01-02T03:04:05+09:00"),
        ("    :  :     :  :  ", "", "2024-01-02T03:04:05+09:00"),
    ],
)
@pytest.mark.parametrize("kind", FORMATS)
def test_first_valid_exif_date_is_used_with_its_offset(kind, original, offset, taken):
    exif = make_exif(
        DateTimeOriginal=original,
        OffsetTimeOriginal=offset,
        DateTimeDigitized="2024:01:02 03:04:05",
        OffsetTimeDigitized="+09:00",
    )
    image = open_image(encode_image(IMAGE, kind, exif=exif))
    assert read_date_taken(image, "IMG_20200101_000000.jpg") == taken
    assert read_capture_time(image) == taken[:19]


@pytest.mark.parametrize(
    ("xmp", "taken"),
    [
        ("<photoshop:DateCreated>2018-01-30T20:30:48-05:00</", "2018-01-30T20:30:48-05:00"),
        ("<a xmp:CreateDate='2018-01-30T20:30:48.25Z'/>", "2018-01-30T20:30:48+00:00"),
        ('<a xmp:CreateDate="2020-01-01" exif:DateTimeOriginal="1987-06-05"/>', "1987-06-05"),
        ('<a photoshop:DateCreated="1975-06" xmp:CreateDate="2021-02-03T10:00:00"/>', "1975-06"),
        ('<a photoshop:DateCreated="1975"/>', "1975"),
        ('<a photoshop:DateCreated="1975-13" xmp:CreateDate="2021-02-03"/>', "2021-02-03"),
        ('<a xap:CreateDate="2005-03-04T10:00:00+01:00"/>', "2005-03-04T10:00:00+01:00"),
        ('<a xmp:ModifyDate="2020-01-01" xmp:CreateDate="0000-00-00T00:00"/>', None),
    ],
)
def test_xmp_date(xmp, taken):
    files = [encode_image(IMAGE, kind, xmp=xmp.encode()) for kind in ("JPEG", "WEBP", "HEIF")]
    files.append(
        make_png_with_trailing_chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp.encode())
    )
    assert [read_date_taken(open_image(file), None) for file in files] == [taken] * 4
    assert [read_capture_time(open_image(file)) for file in files] == [None] * 4


def test_original_date_in_xmp_precedes_the_exif_date_of_digitizing():
    exif = make_exif(DateTimeDigitized="2021:02:03 10:00:00")
    xmp = b'<a exif:DateTimeOriginal="1975-06-07T10:11:00"/>'
    image = open_image(encode_image(IMAGE, "JPEG", exif=exif, xmp=xmp))
    assert read_date_taken(image, None) == "1975-06-07T10:11:00"
    assert read_capture_time(image) == "2021-02-03T10:00:00"


def test_trailing_png_exif_is_read_without_decoding():
    exif = make_exif(6, DateTimeOriginal="2021:07:04 18:30:05").removeprefix(b"Exif\0\0")
    image = open_image(make_png_with_trailing_chunk(b"eXIf", exif))
    assert (read_date_taken(image, None), get_oriented_size(image)) == (
        "2021-07-04T18:30:05",
        (16, 24),
    )
    assert image.tile
    assert decode_image(image, 100).size == (16, 24)


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        ("IMG_20230720_103005.jpg", "2023-07-20T10:30:05"),
        ("IMG20230720103005.jpg", "2023-07-20T10:30:05"),
        ("PXL_20230720_103005123.MP.jpg", "2023-07-20T10:30:05"),
        ("photo_2023-07-20_10-30-05.jpg", "2023-07-20T10:30:05"),
        ("WhatsApp Image 2023-07-20 at 10.30.05 (1).jpeg", "2023-07-20T10:30:05"),
        ("Screenshot 2023-07-20 at 9.30.05\u202fPM.png", "2023-07-20T21:30:05"),
        ("Screenshot 2023-07-20 at 12.30.05 AM.png", "2023-07-20T00:30:05"),
        ("IMG-20230720-WA0001.jpg", "2023-07-20"),
        ("20230720_987654.jpg", "2023-07-20"),
        ("1987-06-05 wedding.jpg", "1987-06-05"),
        ("2023-07.jpg", None),
        ("07-08-2023.jpg", None),
        ("20231345.jpg", None),
        ("20991231.jpg", None),
        ("2010111213145.jpg", None),
        ("120230720.jpg", None),
    ],
)
def test_file_name_date(name, taken):
    assert read_date_taken(open_image(encode_image(IMAGE)), name) == taken


def test_corrupt_metadata_gives_no_date():
    corrupt = encode_image(IMAGE, "JPEG", exif=b"Exif\0\0not a TIFF header")
    for file in (corrupt, encode_image(IMAGE)[:-14], make_png_with_trailing_chunk(b"eXIf", b"x")):
        image = open_image(file)
        assert (read_date_taken(image, None), get_oriented_size(image)) == (None, IMAGE.size)


@pytest.mark.parametrize("kind", FORMATS)
def test_oriented_size_matches_the_decoded_image(kind):
    for orientation, size in (3, (24, 16)), (5, (16, 24)), (8, (16, 24)):
        image = open_image(encode_image(IMAGE, kind, exif=make_exif(orientation)))
        assert get_oriented_size(image) == size == decode_image(image, 100).size
