"""Measures each feature's latency. DATA holds flickr/, mnist/ and numbers/cheques."""

import argparse
from pathlib import Path

from bench.latency.gallery import measure_gallery
from bench.latency.ocr import measure_ocr
from bench.latency.routes import measure_routes
from bench.latency.startup import measure_first_commands, measure_server_startup
from bench.serving.inputs import BenchmarkInputs

BENCHMARKS = {
    "routes": measure_routes,
    "gallery": measure_gallery,
    "ocr": measure_ocr,
    "server-startup": measure_server_startup,
    "first-commands": measure_first_commands,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.latency", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--model", help="default: digits")
    arguments = parser.parse_args()
    settings = {"model": arguments.model} if arguments.model else {}
    for name in arguments.benchmarks:
        BENCHMARKS[name](settings, BenchmarkInputs(arguments.data))


if __name__ == "__main__":
    main()
