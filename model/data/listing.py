"""Listing the images of any supported input, with their captions or classes."""

import os
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

from model.data.captions import read_sidecar_captions
from model.data.files import IMAGE_SUFFIXES, report_skipped, scan_directory
from model.data.reference import ImageReference
from model.data.shards import ARCHIVE_SUFFIXES, expand_shard_pattern, index_shards
from model.data.table import read_table
from model.errors import ClipserveError

SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}
# If at least this fraction of a directory's images have sidecar captions, it is a captioned set.
MIN_CAPTIONED_FRACTION = 0.1


@dataclass(frozen=True)
class ImageListing:
    references: list[ImageReference]
    has_classes: bool = False  # whether the references' texts are class names, not captions
    unreadable_paths: tuple[str, ...] = ()  # the directories and links that the scan skipped


def list_images(path: Path) -> ImageListing:
    """List every image of `path`, whether or not it has a text. No image is opened.

    `path` is an image, a directory, a CSV or TSV table, a tar shard or a range of shards.
    """
    path = path.expanduser()
    if path.is_dir():
        return _list_directory(path)
    if _is_archive(path.name):
        return ImageListing(index_shards(expand_shard_pattern(path)))
    if not path.exists():
        raise ClipserveError(
            f"There is no {path}. Expected a directory of images, a CSV or TSV, or tar shards."
        )
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageListing([ImageReference(str(path))])
    return _list_table(path, require_text=False)


def list_labelled_images(path: Path) -> ImageListing:
    """List the images of `path` that have a caption or a class, and report the others.

    In a directory without captions, each subdirectory is a class.
    """
    path = path.expanduser()
    if path.is_file() and not _is_archive(path.name):
        return _list_table(path, require_text=True)
    references = list_images(path).references
    captioned = [reference for reference in references if reference.texts]
    if captioned and len(captioned) >= MIN_CAPTIONED_FRACTION * len(references):
        uncaptioned_paths = [reference.path for reference in references if not reference.texts]
        if len(uncaptioned_paths) > len(captioned):
            raise ClipserveError(
                f"Only {len(captioned):,} of the {len(references):,} images in {path} have a .txt "
                f"caption; {uncaptioned_paths[0]} has none. Caption most of the images, or remove "
                "the .txt files to use subdirectories as classes."
            )
        report_skipped("images with no caption", uncaptioned_paths)
        return ImageListing(captioned)
    if not path.is_dir() or any(reference.member for reference in references):
        raise ClipserveError(
            f"{path} has {len(references):,} images and {len(captioned):,} captions. Each image "
            "in a shard needs a .txt member with the same name."
        )
    return ImageListing(_assign_directory_classes(path, references), has_classes=True)


def _is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def _list_table(file: Path, *, require_text: bool) -> ImageListing:
    table = read_table(file, require_text=require_text)
    missing = "no image or no text" if require_text else "no image"
    report_skipped(f"rows with {missing}", [f"line {line}" for line in table.incomplete_lines])
    references = [ImageReference(path, texts) for path, texts in table.texts.items()]
    return ImageListing(references, table.has_classes)


def _list_directory(directory: Path) -> ImageListing:
    scan = scan_directory(directory)
    shards = [path for path in scan.other_files if _is_archive(path)]
    # An archive beside many images is a backup, and an image beside shards is a preview.
    if shards and len(shards) >= len(scan.images):
        references = index_shards(directory / shard for shard in shards)
        metadata_suffixes = (*ARCHIVE_SUFFIXES, ".parquet", "_stats.json")  # img2dataset's
        ignored = [path for path in scan.other_files if not path.endswith(metadata_suffixes)]
        ignored += scan.images
    else:
        references, sidecars = read_sidecar_captions(scan)
        ignored = [path for path in scan.other_files if path not in sidecars]
    replace(scan, other_files=ignored).report()
    unreadable_paths = tuple(str(directory / path) for path in scan.unreadable)
    return ImageListing(references, unreadable_paths=unreadable_paths)


def _assign_directory_classes(root: Path, references: list[ImageReference]) -> list[ImageReference]:
    """Label each image with the subdirectory of `root` that contains it."""
    prefix_length = len(str(root / "_")) - 1
    labelled, unlabelled_paths, classes = [], [], dict[str, tuple[str]]()
    for reference in references:
        directory, separator, _ = reference.file[prefix_length:].partition("/")
        if not separator:
            unlabelled_paths.append(reference.file)
            continue
        if directory not in classes:
            classes[directory] = (_normalize_class_name(directory),)
        labelled.append(ImageReference(reference.file, classes[directory]))
    if classes and {name.lower() for name in classes} <= SPLIT_NAMES:
        raise ClipserveError(
            f"The subdirectories of {root} ({', '.join(classes)}) are splits, not classes. "
            "Point --data at one of them."
        )
    tables = sorted(root.glob("*.[ct]sv"))
    if len(unlabelled_paths) > len(labelled) or not labelled or (len(classes) == 1 and tables):
        example = f", such as {tables[0]}" if tables else ""
        raise ClipserveError(
            f"{root} has neither class directories nor .txt captions. Make one subdirectory per "
            f"class, or point --data at a table of paths and captions{example}."
        )
    report_skipped("images outside any class directory", unlabelled_paths)
    return labelled


def _normalize_class_name(directory: str) -> str:
    """Return the name in NFC, as a keyboard types it. macOS stores accented letters decomposed."""
    return unicodedata.normalize("NFC", os.fsencode(directory).decode(errors="replace")).strip()
