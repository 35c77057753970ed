"""The files of an exported encoder: NAME.xml, NAME.bin and any compiled graphs."""

from pathlib import Path
from typing import Any, NamedTuple

from model.engines.openvino.runtime import ov
from model.errors import ClipserveError
from model.utils.files import compute_file_sha256


class ExportedEncoder(NamedTuple):
    file: Path  # NAME.xml
    precision: str
    checksums: list[str]


def save_encoder(graph: Any, file: Path, precision: str) -> ExportedEncoder:
    delete_encoder(file)  # never overwrite: a running worker has the old files mapped in memory
    try:
        ov.save_model(graph, file, compress_to_fp16=False)
    except RuntimeError as error:
        delete_encoder(file)
        raise ClipserveError(
            f"Cannot write {file}; the disk may be full. Free some space, or set "
            "CLIPSERVE_CACHE_DIR."
        ) from error
    return ExportedEncoder(file, precision, compute_checksums(file))


def delete_encoder(file: Path) -> None:
    for path in file.parent.glob(f"{file.stem}.*"):
        path.unlink(missing_ok=True)


def compute_checksums(file: Path) -> list[str]:
    return [compute_file_sha256(path) for path in (file, file.with_suffix(".bin"))]
