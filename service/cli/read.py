"""Read the numbers in images, TIFFs and PDFs, with no server."""

import argparse

from model.errors import InputError
from service.cli.model_options import add_model_arguments, load_selected_model
from service.cli.results import FileResult, add_file_arguments, find_files, print_results

EXAMPLES = r"""examples:
  clipserve read meter.jpg --pattern '\d+\.\d'
  clipserve read cheques/ --region 900,200,1400,320
  clipserve read receipts/ --caption 'total|amount due' --all
  clipserve read forms/ --all --csv > amounts.csv"""

COLUMNS = ("text", "confident", "probability")
TRAILING_COLUMNS = ("token", "value", "row_label", "column_label")
EDGES = ("left", "top", "right", "bottom")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    parser.add_argument("--all", action="store_true", help="a row for each number of each page")
    parser.add_argument("--region", metavar="L,T,R,B", help="read only these pixels of each page")
    parser.add_argument("--pattern", help="a regular expression for a number's whole text")
    parser.add_argument("--caption", metavar="REGEX", help="keep numbers with a matching label")
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """The exit status is 1 if any file could not be read."""
    from model.data.reading import map_files
    from model.ocr.documents import open_document
    from model.ocr.options import parse_filters
    from model.ocr.pipeline import OcrPipeline
    from model.ocr.response import build_response
    from model.utils.hardware import count_usable_cores
    from service.errors import describe_error
    from service.settings import read_settings

    filters = parse_filters(arguments.region, arguments.pattern, arguments.caption)
    files, settings = find_files(arguments.files, extra_suffixes={".pdf"}), read_settings()
    # Files are read in parallel, so the detector gets only the cores that they leave idle.
    threads = settings.threads or max(count_usable_cores() // len(files), 1)
    pipeline = OcrPipeline(load_selected_model(arguments), threads)

    def read_file(data: bytes) -> FileResult:
        document = open_document(data, settings.image_limits, settings.max_pages)
        return build_response(document.sizes, pipeline.read_document(document, filters), filters)

    results = (
        describe_error(result) if isinstance(result, InputError) else result
        for result in map_files(read_file, files)
    )
    if arguments.all:
        columns = ("page", "caption", *COLUMNS, *EDGES)
        return print_results(
            arguments,
            files,
            results,
            columns,
            _format_with_location,
            _list_rows,
            trailing_columns=TRAILING_COLUMNS,
        )
    return print_results(
        arguments, files, results, COLUMNS, _format_number, trailing_columns=TRAILING_COLUMNS
    )


def _list_rows(result: FileResult) -> list[FileResult]:
    """Return a row for each number. A file with no number still has a row."""
    rows = [number | dict(zip(EDGES, number["box"], strict=True)) for number in result["numbers"]]
    return rows or [{"text": ""}]


def _format_with_location(number: FileResult) -> str:
    if not number["text"]:
        return _format_number(number)
    caption = f"{number['caption']}: " if number["caption"] else ""
    return f"page {number['page']}  {caption}{_format_number(number)}"


def _format_number(number: FileResult) -> str:
    if not number["text"]:
        return "no number"
    return f"{number['text']}{'' if number['confident'] else '  not sure'}"
