"""The p99 of small /classify requests just after a start and a reload, and later. Needs wrk.

python -m bench.serving.first_seconds DATA
"""

import argparse
import signal
import statistics
import time
from pathlib import Path

from bench.serving.inputs import BenchmarkInputs
from bench.serving.load import LoadGenerator, make_raw_request
from bench.serving.servers import start_server

SECONDS, CONNECTIONS = 4, 64
RELOADED = "Reloaded"


def measure_first_and_later_p99(server, requests):
    """Return the p99 in milliseconds of the first seconds of load, and of the next ones."""
    loads = [LoadGenerator(server, requests, CONNECTIONS) for _ in range(2)]
    for load in loads:
        load.run(SECONDS)
    return [load.get_metrics()["p99"] for load in loads]


def reload_server(server):
    server.process.send_signal(signal.SIGHUP)
    while RELOADED not in (server.directory / "log").read_text():
        time.sleep(0.02)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds mnist/")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    requests = [
        make_raw_request("/classify", file) for file in BenchmarkInputs(arguments.data).digits
    ]
    runs = {"A start": [], "A reload": []}
    for _ in range(arguments.repeats):
        with start_server("clipserve", {}, requests[0]) as server:
            runs["A start"].append(measure_first_and_later_p99(server, requests))
            reload_server(server)
            runs["A reload"].append(measure_first_and_later_p99(server, requests))
    print("| After | First p99, ms | Later p99, ms | Ratio |\n|---|--:|--:|--:|")
    for name, pairs in runs.items():
        first, later = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {name} | {first:.1f} | {later:.1f} | {first / later:.2f} |")


if __name__ == "__main__":
    main()
