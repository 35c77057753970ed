"""Captions stored in a `.txt` file with the same name as the image."""

import re

from model.data.files import DirectoryScan, report_skipped
from model.data.reference import ImageReference

# Object detection data sets use the same layout: a class index, then normalized coordinates.
_YOLO_ANNOTATION = re.compile(r"\d+( [\d.e-]+){4,}")


def parse_captions(content: bytes) -> tuple[str, ...]:
    """Return one caption per non-blank line. Raises UnicodeDecodeError unless it is UTF-8."""
    lines = (" ".join(line.split()) for line in content.decode("utf-8-sig").splitlines())
    return tuple(
        dict.fromkeys(line for line in lines if line and not _YOLO_ANNOTATION.fullmatch(line))
    )


def read_sidecar_captions(scan: DirectoryScan) -> tuple[list[ImageReference], set[str]]:
    """Return the images of `scan` with their captions, and the paths of their sidecars.

    The sidecar of `a.jpg` is `a.txt` or `a.jpg.txt`.
    """
    sidecars_by_stem = {path[:-4]: path for path in scan.other_files if path[-4:].lower() == ".txt"}
    prefix = str(scan.root / "_")[:-1]  # joining strings is far faster than joining Paths
    references, used_sidecars, failures = [], set(), []
    for image in scan.images:
        captions: tuple[str, ...] = ()
        if sidecar := sidecars_by_stem.get(image) or sidecars_by_stem.get(image.rpartition(".")[0]):
            try:
                with open(prefix + sidecar, "rb") as stream:  # noqa: PTH123
                    captions = parse_captions(stream.read())
            except UnicodeDecodeError:
                failures.append(f"{prefix}{sidecar}: not UTF-8 text")
            except OSError as error:
                failures.append(f"{prefix}{sidecar}: {error.strerror}")
            used_sidecars.add(sidecar)
        references.append(ImageReference(prefix + image, captions))
    report_skipped("unreadable caption files", failures)
    return references, used_sidecars
