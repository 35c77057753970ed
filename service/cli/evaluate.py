"""Measure a model's accuracy and retrieval, and plot both."""

import argparse
import json
import sys
from pathlib import Path

from service.cli.few_shot import add_collection_arguments, load_few_shot_classifier, uses_collection
from service.cli.model_options import load_selected_model
from service.cli.output import CsvWriter

EXAMPLES = """examples:
  clipserve eval --data mnist                                   the shipped model on the test set
  clipserve eval --data photos/test --model weights/small-trained
  clipserve eval --data parts/test --collection parts           a few-shot classifier
  clipserve eval --data captions.csv --model google/siglip-base-patch16-224 --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", required=True, help="mnist (its test set), or anything that `train --data` takes")
    add("--data-root", type=Path, default=Path("data"), help="the MNIST directory (default: data)")
    add("--template", help="the prompt for each class, with one {} (default: the model's)")
    add("--out", type=Path, default=Path("eval"), help="the output directory (default: eval)")
    add("--json", action="store_true", help="print JSON in place of the table")
    add_collection_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from model.evaluation.embedding import embed_custom_data, embed_mnist_test_set, embed_texts
    from model.evaluation.formatting import format_metrics
    from model.evaluation.metrics import Evaluation, PredictionRow
    from model.evaluation.plots import write_plots
    from model.scoring.labels import check_template

    check_template(arguments.template)
    if uses_collection(arguments):
        model, classifier = load_few_shot_classifier(arguments)
    else:
        model, classifier = load_selected_model(arguments), None
    if arguments.data == "mnist":
        data = embed_mnist_test_set(model, arguments.data_root)
    else:
        data = embed_custom_data(model, Path(arguments.data))
    if classifier:
        evaluation = Evaluation.from_classifier(data, classifier)
    else:
        evaluation = Evaluation.from_label_set(data, embed_texts(model, data, arguments.template))
    metrics = {
        "model": {"name": model.config.name, "fingerprint": model.fingerprint},
        "data": arguments.data,
        "collection": arguments.collection,
        **evaluation.compute_metrics(),
    }
    metrics_json = json.dumps(metrics, indent=2)
    print(metrics_json if arguments.json else format_metrics(metrics), flush=True)

    arguments.out.mkdir(parents=True, exist_ok=True)
    report_path = arguments.out / "report.json"
    report_path.write_text(metrics_json + "\n", "utf-8")
    predictions_path = arguments.out / "predictions.csv"
    with predictions_path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        writer = CsvWriter(PredictionRow._fields, file)
        for prediction in evaluation.iter_predictions():
            writer.write_row(prediction._asdict())
    print(
        "\nWrote",
        report_path,
        predictions_path,
        *write_plots(evaluation, arguments.out),
        file=sys.stderr,
    )
