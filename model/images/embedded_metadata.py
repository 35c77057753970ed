"""Read an image's title, description and keywords from XMP, IPTC and EXIF, in that precedence."""

import re
import unicodedata
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from PIL import Image, IptcImagePlugin
from PIL.ExifTags import Base

from model.images.exif import read_exif

# In UTF-8, so that the three fields take under half of an item's metadata.
MAX_BYTES = {"title": 1000, "description": 3000, "keywords": 3000}

_DUBLIN_CORE = "{http://purl.org/dc/elements/1.1/}"
_RDF_LIST_ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
_XMP_PROPERTIES = {"title": "title", "description": "description", "keywords": "subject"}
_IPTC_DATASETS = {"title": (2, 5), "description": (2, 120), "keywords": (2, 25)}
_WINDOWS_TAGS = {"title": Base.XPTitle, "description": Base.XPSubject, "keywords": Base.XPKeywords}
# The ImageDescription that some cameras write into every file.
_CAMERA_DEFAULT = re.compile(r".*DIGITAL CAMERA|SONY DSC|SAMSUNG( CSC)?|(?i:exif_jpeg_\w+)|default")

TextsByField = dict[str, list[str]]


def read_embedded_metadata(image: Image.Image) -> dict[str, str | list[str]]:
    """Return those of `title`, `description` and `keywords` that an undecoded image has."""
    exif = read_exif(image)  # also makes Pillow read a PNG's trailing XMP
    fields: dict[str, str | list[str]] = {}
    for read, source in (_read_xmp, image), (_read_iptc, image), (_read_exif_tags, exif):
        with suppress(Exception):  # Pillow and expat raise many kinds for malformed metadata
            for name, raw_texts in read(source).items():
                texts = list(filter(None, map(_clean_text, raw_texts)))
                if texts and not (name == "description" and _CAMERA_DEFAULT.fullmatch(texts[0])):
                    fields.setdefault(name, _truncate_field(name, texts))
    return fields


def _read_xmp(image: Any) -> TextsByField:
    if not (packet := image.info.get("xmp")):
        return {}
    root = ElementTree.fromstring(packet.strip(b"\0 \r\n\t"))
    texts: TextsByField = {name: [] for name in _XMP_PROPERTIES}
    for element in root.iter():
        for name, xmp_name in _XMP_PROPERTIES.items():
            # A property is an attribute, an element with text, or an element with a list.
            texts[name].append(element.get(_DUBLIN_CORE + xmp_name, ""))
            if element.tag == _DUBLIN_CORE + xmp_name:
                texts[name] += [
                    node.text or "" for node in (element, *element.iter(_RDF_LIST_ITEM))
                ]
    return texts


def _read_iptc(image: Any) -> TextsByField:
    datasets, texts = IptcImagePlugin.getiptcinfo(image) or {}, {}
    for name, key in _IPTC_DATASETS.items():
        values = datasets.get(key, [])
        texts[name] = list(map(_decode_text, values if isinstance(values, list) else [values]))
    return texts


def _read_exif_tags(exif: Any) -> TextsByField:
    if not exif:
        return {}
    texts = {
        name: [bytes(exif.get(tag, b"")).decode("utf-16-le", "ignore")]
        for name, tag in _WINDOWS_TAGS.items()
    }
    texts["keywords"] = texts["keywords"][0].split(";")
    description = exif.get(Base.ImageDescription, "")
    if isinstance(description, str):  # Pillow has decoded it as Latin-1
        description = description.encode("latin-1")
    texts["description"].insert(0, _decode_text(description))
    return texts


def _decode_text(data: bytes | None) -> str:
    """Current programs write UTF-8, whatever the standards say, and older ones Windows-1252."""
    try:
        return (data or b"").decode()
    except UnicodeDecodeError:
        return (data or b"").decode("cp1252", "replace")


def _clean_text(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", " ").split()))


def _truncate_field(name: str, texts: list[str]) -> str | list[str]:
    """Truncate the keywords, or the first text, which in XMP is in the default language."""
    text = "\n".join(dict.fromkeys(texts)) if name == "keywords" else texts[0]
    text = text.encode()[: MAX_BYTES[name]].decode(errors="ignore").strip()
    return text.split("\n") if name == "keywords" else text
