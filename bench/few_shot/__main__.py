"""Measures few-shot classification, `confident` and tags.

    python -m bench.few_shot collections DATA   accuracy and `confident` (pip install scikit-learn)
    python -m bench.few_shot tuning DATA        the same for `clipserve train --from`
    python -m bench.few_shot outliers DATA      `confident` with an outlier among the examples
    python -m bench.few_shot tags DATA          F1, zero-shot and few-shot
    python -m bench.few_shot speed              latency with 10,000 examples in 100 classes

DATA contains grocery/ (class directories), flickr/{train,test}.csv (Flickr8k's captions) and
tags/labels.csv (COCO photos, with their objects joined by |). All but `outliers` use HTTP.
"""

import argparse
import tempfile
from pathlib import Path

from bench.few_shot.classes import measure_collections, measure_tuning
from bench.few_shot.client import BenchmarkClient
from bench.few_shot.datasets import FASHION_ROOT, load_class_datasets
from bench.few_shot.outliers import measure_outliers
from bench.few_shot.speed import fill_collection, measure_speed
from bench.few_shot.tags import measure_tags
from model.runtime import load_model
from tests.service.serving import serve


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=["collections", "tuning", "outliers", "tags", "speed"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--fashion", type=Path, default=FASHION_ROOT)
    parser.add_argument("--only", default="", help="the datasets whose names start with this")
    parser.add_argument("--model", default="google/siglip-base-patch16-224")
    arguments = parser.parse_args()
    if arguments.benchmark != "speed" and not arguments.data:
        parser.error(f"{arguments.benchmark} needs DATA")
    with tempfile.TemporaryDirectory() as directory:
        if arguments.benchmark == "outliers":
            model = load_model(arguments.model)
            for title, dataset in select_datasets(arguments, directory):
                measure_outliers(model, title, dataset)
        else:
            measure_over_http(arguments, directory)


def select_datasets(arguments, directory):
    datasets = load_class_datasets(arguments.data, arguments.fashion, Path(directory))
    return [(title, data) for title, data in datasets.items() if title.startswith(arguments.only)]


def measure_over_http(arguments, directory):
    state_dir = Path(directory, "state")
    if arguments.benchmark == "speed":
        fill_collection(arguments.model, state_dir)
    with serve(model=arguments.model, state_dir=state_dir, access_log=False) as server:
        client = BenchmarkClient(server.client)
        if arguments.benchmark == "speed":
            measure_speed(client)
        elif arguments.benchmark == "tags":
            measure_tags(client, arguments.data)
        elif arguments.benchmark == "tuning":
            for title, dataset in select_datasets(arguments, directory):
                measure_tuning(client, title, dataset, arguments.model)
        else:
            for title, dataset in select_datasets(arguments, directory):
                measure_collections(client, title, dataset)


if __name__ == "__main__":
    main()
