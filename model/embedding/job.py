"""An embedding job: reconcile the output directory with the inputs, and embed what it lacks."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from model.artifact.loading import ModelArtifact
from model.embedding.inputs import InputImage, JobInputs
from model.embedding.output import lock_output_directory, read_column_names, write_parts
from model.embedding.resume import RowCounts, reconcile_parts
from model.embedding.schema import build_schema
from model.utils.printable import to_printable
from model.utils.progress import Progress

# Yields a row of the given schema for each image, in any order.
EncodeImages = Callable[[pa.Schema, Iterable[InputImage]], Iterator[pa.Table]]

MAX_PRINTED_ERRORS = 20


def run_embedding_job(
    inputs: JobInputs,
    output_directory: Path,
    artifact: ModelArtifact,
    encode_images: EncodeImages,
) -> RowCounts:
    with lock_output_directory(output_directory):
        columns = read_column_names(output_directory, artifact.config.name, artifact.fingerprint)
        # Readers take the schema from one part, so all parts must have the same columns.
        schema = build_schema(artifact, has_captions=inputs.has_captions or "text" in columns)
        counts = reconcile_parts(output_directory, inputs, schema)
        if inputs.images:
            with Progress("Embedding images", len(inputs.images)) as progress:
                tables = encode_images(schema, inputs.images.values())
                write_parts(output_directory, _count_rows(tables, counts, progress))
    return counts


def _count_rows(
    tables: Iterable[pa.Table], counts: RowCounts, progress: Progress
) -> Iterator[pa.Table]:
    """Pass `tables` through, updating `counts` and `progress` and printing the first errors."""
    error_count = 0
    for table in tables:
        for path, error in zip(table["path"].to_pylist(), table["error"].to_pylist(), strict=True):
            if error is not None and (error_count := error_count + 1) <= MAX_PRINTED_ERRORS:
                progress.print_line(to_printable(f"{path}: {error}"))
        counts.embedded += table.num_rows
        progress.advance(table.num_rows)
        yield table
    counts.errors += error_count
