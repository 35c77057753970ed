"""Arguments and output shared by the commands that process image files."""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from model.errors import ClipserveError
from model.utils.printable import to_printable
from service.cli.output import CsvWriter, add_format_arguments, format_path

FileResult = dict[str, Any]  # the API's response for one file, or {"error": ...}


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE_OR_DIRECTORY")
    add_format_arguments(parser)


def find_files(paths: Sequence[Path], extra_suffixes: Iterable[str] = ()) -> list[Path]:
    """Expand each directory in `paths` to its images and its files with `extra_suffixes`."""
    from model.data.files import IMAGE_SUFFIXES, list_image_files

    files, suffixes = [], IMAGE_SUFFIXES.union(extra_suffixes)
    for path in paths:
        if not (expanded := list_image_files(path, suffixes) if path.is_dir() else [path]):
            raise ClipserveError(f"There are no images in {path} or its subdirectories.")
        files += expanded
    return files


def print_results(
    arguments: argparse.Namespace,
    files: Sequence[Path],
    results: Iterable[FileResult],
    columns: Sequence[str],
    format_row: Callable[[FileResult], str],
    get_rows: Callable[[FileResult], list[FileResult]] = lambda result: [result],
    trailing_columns: Sequence[str] = (),
) -> int:
    """Print each file's result as it arrives. Return the exit status: 1 if any file failed.

    `get_rows` splits a result into rows. Plain output prints `format_row` of each. CSV output has
    the columns `file`, `columns`, `error` and `trailing_columns`.
    """
    from tqdm import tqdm

    from model.utils.progress import Progress

    csv_writer = (
        CsvWriter(["file", *columns, "error", *trailing_columns]) if arguments.csv else None
    )
    path_width = max(len(str(file)) for file in files)
    has_failed, json_results = False, []
    with Progress("Images", len(files)) as progress:
        for file, result in zip(files, results, strict=True):
            error = result["error"]["message"] if "error" in result else ""
            has_failed |= bool(error)
            progress.advance()
            if arguments.json:
                json_results.append({"file": str(file)} | result)
                continue
            with tqdm.external_write_mode():
                for row in [result] if error else get_rows(result):
                    if csv_writer:
                        csv_writer.write_row(row | {"file": str(file), "error": error})
                    else:
                        text = f"error: {error}" if error else format_row(row)
                        print(f"{format_path(str(file)):{path_width}}  {to_printable(text)}")
    if arguments.json:
        print(json.dumps(json_results, indent=2))
    return int(has_failed)
