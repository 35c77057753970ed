"""Classify image files. No server has to be running."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path

from model.errors import InputError
from service.cli.connection import connect_to_gallery
from service.cli.few_shot import (
    add_collection_arguments,
    get_collection,
    retry_while_pending,
    uses_collection,
)
from service.cli.model_options import load_selected_model
from service.cli.results import FileResult, add_file_arguments, find_files, print_results

EXAMPLES = """examples:
  clipserve classify examples/seven.jpg
  clipserve classify scans/ --csv > digits.csv
  clipserve classify today/ --collection parts      by the examples in the gallery
  clipserve classify pet.jpg --model google/siglip-base-patch16-224 --label cat --label dog"""
COLUMNS = ("label", "probability", "confident")
REQUEST_CONCURRENCY = 4  # the service decodes the next batches while the model runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add = parser.add_argument
    add("--label", "--labels", action="append", default=[], help="once for each label")
    add("--template", help="the prompt, with one {} for the label")
    add_collection_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """Return the exit status: 1 if any file could not be read."""
    classify = _classify_by_examples if uses_collection(arguments) else _classify_zero_shot
    return classify(arguments, find_files(arguments.files))


def _classify_zero_shot(arguments: argparse.Namespace, files: Sequence[Path]) -> int:
    from model.data.reading import map_images
    from model.scoring.labels import format_predictions
    from model.utils.batches import batched
    from service.errors import describe_error
    from service.settings import read_settings

    limits = read_settings().image_limits
    model = load_selected_model(arguments)
    scorer = model.create_label_set(arguments.label, arguments.template)

    def generate_results() -> Iterator[FileResult]:
        for batch in batched(map_images(model.preprocess_image, files, limits)):
            results: Iterator[FileResult] = iter(())
            if pixels := [image for image in batch if not isinstance(image, InputError)]:
                scores = scorer.score(model.encode_images(pixels), pixels)
                results = iter(format_predictions(scorer.labels, scores))
            for image in batch:
                yield describe_error(image) if isinstance(image, InputError) else next(results)

    format_row = partial(_format_prediction, _get_max_length(scorer.labels))
    return print_results(arguments, files, generate_results(), COLUMNS, format_row)


def _classify_by_examples(arguments: argparse.Namespace, files: Sequence[Path]) -> int:
    from clipserve import Failure
    from model.data.reading import map_with_prefetch
    from model.utils.batches import batched

    options = {"template": arguments.template, "collection": arguments.collection}
    with connect_to_gallery(arguments) as client:
        collection = get_collection(client, arguments.collection)

        def classify_batch(batch: Sequence[Path]) -> list[FileResult]:
            results = retry_while_pending(
                lambda: client.classify_many(batch, arguments.label, **options)
            )
            return [
                {"error": asdict(result)} if isinstance(result, Failure) else asdict(result)
                for result in results
            ]

        format_row = partial(
            _format_prediction, _get_max_length(arguments.label or collection.labels)
        )
        batches = map_with_prefetch(
            classify_batch, batched(files), REQUEST_CONCURRENCY, REQUEST_CONCURRENCY
        )
        results = chain.from_iterable(batches)
        return print_results(arguments, files, results, (*COLUMNS, "fit"), format_row)


def _get_max_length(labels: Iterable[str]) -> int:
    return max(map(len, labels), default=1)


def _format_prediction(label_width: int, result: FileResult) -> str:
    suffix = "" if result["confident"] else "  not sure"
    return f"{result['label']:{label_width}}  {result['probability']:6.1%}{suffix}"
