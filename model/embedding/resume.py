"""Reconcile the existing parts with the inputs, so that a job embeds only what is outdated."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from model.embedding.inputs import InputImage, JobInputs, read_stat_signature
from model.embedding.output import list_parts, read_part, write_part
from model.errors import InputError
from model.utils.progress import Progress

Row = dict[str, Any]

_TRACKING_COLUMNS = ["source", "stat_signature"]
_COMPARED_COLUMNS = ["path", "sha256", "error", "text", "additional_texts", *_TRACKING_COLUMNS]


@dataclass
class RowCounts:
    embedded: int = 0  # written by this run, errors included
    unchanged: int = 0
    removed: int = 0  # no longer listed by their source
    from_other_sources: int = 0  # retained, although this run does not name their source
    errors: int = 0  # among the embedded and the unchanged


def reconcile_parts(directory: Path, inputs: JobInputs, schema: pa.Schema) -> RowCounts:
    """Delete the outdated rows, and remove each image that has a current row from `inputs.images`.

    Outdated rows are deleted before their replacements are written, so no path ever has two rows.
    """
    counts, parts = RowCounts(), list_parts(directory)
    with Progress("Checking part files", len(parts)) as progress:
        for part in parts:
            table = read_part(part, _COMPARED_COLUMNS)
            rows = [_reconcile_row(row, inputs, counts) for row in table.to_pylist()]
            lacks_columns = "text" in schema.names and "text" not in table.schema.names
            if not any(rows):
                part.unlink()
            elif lacks_columns or rows != table.to_pylist():
                _rewrite_part(part, rows, schema)
            progress.advance()
    return counts


def _reconcile_row(row: Row, inputs: JobInputs, counts: RowCounts) -> Row | None:
    """Return `row` with current tracking columns, or None if it must be deleted."""
    image = inputs.images.get(row["path"])
    if not image:
        if row["source"] not in inputs.sources:
            counts.from_other_sources += 1
        elif _is_under_any(row["path"], inputs.unreadable_paths):
            counts.unchanged += 1
        else:
            counts.removed += 1
            return None
        return row
    signature = read_stat_signature(image.reference)
    texts = (row["text"], *row["additional_texts"]) if row.get("text") is not None else ()
    if texts != image.reference.texts or not _is_content_unchanged(row, image, signature):
        return None
    del inputs.images[row["path"]]
    counts.unchanged += 1
    counts.errors += row["error"] is not None
    return row | {"source": image.source, "stat_signature": signature}


def _is_under_any(path: str, ancestors: set[str]) -> bool:
    return bool(ancestors) and not ancestors.isdisjoint(map(str, [path, *Path(path).parents]))


def _is_content_unchanged(row: Row, image: InputImage, signature: str) -> bool:
    if row["stat_signature"] == signature:
        return True
    if row["error"] is not None:
        return False
    if not signature:  # a table's images may be on a volume that is not mounted now
        return True
    try:  # a copy or a restore changes the signature but not the content
        return bool(hashlib.sha256(image.reference.read_bytes()).hexdigest() == row["sha256"])
    except InputError:
        return False


def _rewrite_part(part: Path, rows: list[Row | None], schema: pa.Schema) -> None:
    """Retain the rows that are not None, and add any column of `schema` that the part lacks."""
    table = read_part(part).filter([row is not None for row in rows])
    columns = {field.name: pa.nulls(table.num_rows, field.type) for field in schema}
    columns |= dict(zip(table.schema.names, table.columns, strict=True))
    columns |= {name: [row[name] for row in rows if row] for name in _TRACKING_COLUMNS}
    write_part(part, pa.table(columns, schema))
