"""Read a photo's date as ISO 8601. Call these before decoding, which closes the image."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from PIL import Image
from PIL.ExifTags import IFD, Base

from model.images.exif import read_exif

# Each EXIF time, with the tag of its offset from UTC.
_EXIF_ORIGINAL = Base.DateTimeOriginal, Base.OffsetTimeOriginal
_EXIF_DIGITIZED = Base.DateTimeDigitized, Base.OffsetTimeDigitized
_XMP_ORIGINAL = b"exif:DateTimeOriginal", b"photoshop:DateCreated"
_XMP_DIGITIZED = b"xmp:CreateDate", b"xap:CreateDate"  # xap is the prefix that XMP had first
# Follows a property's name, whether that is an attribute or an element.
_XMP_VALUE = rb"""\s*(?:=\s*["']|>)\s*(\d[-+:.\dTZ]{3,40})"""

# IMG_20230720_103005, IMG-20230720-WA0001, Screenshot 2023-07-20 at 9.30.05 PM, and the like.
_FILE_NAME_DATE = re.compile(
    r"""
    (?<!\d) (?P<year>(?:19|20)\d\d) (?P<separator>[-_.]?) (?P<month>\d\d) (?P=separator)
    (?P<day>\d\d)
    (?:
        (?:[-_T\s]|\sat\s)?
        (?P<hour>[01]\d|2[0-3]|(?<=\s)\d(?=\.)) [-_.:]? (?P<minute>[0-5]\d) [-_.:]?
        (?P<second>[0-5]\d) (?:\d{3})? (?:\s?(?P<meridiem>[AP]M)\b)?
    )?
    (?!\d)
    """,
    re.VERBOSE,
)


def read_date_taken(image: Image.Image, file_name: str | None) -> str | None:
    """Return the date from EXIF, XMP or `file_name`, as precisely as that source gives it.

    The date of the original precedes that of digitizing, which for a scan is years later.
    """
    return (
        _read_exif_date(image, _EXIF_ORIGINAL)
        or _read_xmp_date(image, _XMP_ORIGINAL)
        or _read_exif_date(image, _EXIF_DIGITIZED)
        or _read_xmp_date(image, _XMP_DIGITIZED)
        or _parse_file_name_date(file_name or "")
    )


def read_capture_time(image: Image.Image) -> str | None:
    """Return the camera's local time, from EXIF alone. Editors preserve it."""
    timestamp = _read_exif_date(image, _EXIF_ORIGINAL) or _read_exif_date(image, _EXIF_DIGITIZED)
    return timestamp and timestamp[:19]


def _read_exif_date(image: Image.Image, date_and_offset_tags: tuple[Base, Base]) -> str | None:
    exif = read_exif(image)
    try:
        tags = exif.get_ifd(IFD.Exif) if exif else {}
    except Exception:  # Pillow raises many kinds for corrupt EXIF
        return None
    text, offset = (str(tags.get(tag, "")).strip("\0 ") for tag in date_and_offset_tags)
    timestamp = _normalize_timestamp(text[:10].replace(":", "-") + text[10:])
    return timestamp and (_normalize_timestamp(timestamp + offset) or timestamp)


def _read_xmp_date(image: Image.Image, property_names: tuple[bytes, ...]) -> str | None:
    if not isinstance(xmp := image.info.get("xmp"), bytes):
        return None
    for match in filter(None, (re.search(name + _XMP_VALUE, xmp) for name in property_names)):
        text = match[1].decode()
        if len(text) in (4, 7):  # a year or a month, which is validated as its first day
            if _normalize_timestamp(f"{text}-01-01"[:10]):
                return text
        elif timestamp := _normalize_timestamp(text):
            return timestamp if "T" in text else timestamp[:10]
    return None


def _parse_file_name_date(file_name: str) -> str | None:
    for match in _FILE_NAME_DATE.finditer(file_name):
        try:
            day = date(int(match["year"]), int(match["month"]), int(match["day"]))
        except ValueError:
            continue
        if day > date.today() + timedelta(days=1):  # a code that only resembles a date
            continue
        if not match["hour"]:
            return day.isoformat()
        hour = int(match["hour"])
        if match["meridiem"]:
            hour = hour % 12 + (12 if match["meridiem"] == "PM" else 0)
        return f"{day}T{hour:02}:{match['minute']}:{match['second']}"
    return None


def _normalize_timestamp(text: str) -> str | None:
    """Return None if invalid, as are the blanks or zeros of a camera whose clock is not set."""
    with suppress(ValueError):
        return datetime.fromisoformat(text).isoformat(timespec="seconds")
    return None
