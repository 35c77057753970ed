"""Measure clipserve beside its peers and print Markdown tables. Needs wrk and an idle machine."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from bench.serving.comparison import compare, tune
from bench.serving.inputs import BenchmarkInputs
from bench.serving.overhead import BASELINES
from bench.serving.scenarios import SCENARIOS


def main():
    names = [*SCENARIOS, *BASELINES]
    parser = argparse.ArgumentParser(prog="python -m bench.serving", description=__doc__)
    parser.add_argument("data", type=Path, help="holds mnist/, digits/phone-photos/ and flickr/")
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    parser.add_argument("--peers", nargs="+", help="only these")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--tune", action="store_true", help="find the peers' settings instead")
    parser.add_argument("--work", type=Path, help="keeps the galleries from run to run")
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("CLIPSERVE_")]:
        del os.environ[name]  # the defaults are what is measured
    inputs = BenchmarkInputs(arguments.data, arguments.tune)
    scenarios = {key: SCENARIOS[key] for key in arguments.rows if key in SCENARIOS}
    with tempfile.TemporaryDirectory() as temporary:
        work_directory = (arguments.work or Path(temporary)).resolve()
        work_directory.mkdir(parents=True, exist_ok=True)
        if arguments.tune:
            for key, scenario in scenarios.items():
                tune(key, scenario, inputs, work_directory, arguments.peers)
            return
        print_comparisons(scenarios, inputs, work_directory, arguments)
        print_baselines(inputs, work_directory, arguments)


def print_comparisons(scenarios, inputs, work_directory, arguments):
    if scenarios:
        print("| Work | Server | Requests/s | p50 ms | p99 ms | Peak MB | Speedup | Agreement |")
        print("|---|---|--:|--:|--:|--:|--:|--:|")
    for key, scenario in scenarios.items():
        for name, metrics in compare(
            key, scenario, inputs, work_directory, arguments.repeats, arguments.peers
        ).items():
            if name == "clipserve":
                clipserve, title, comparison = metrics, scenario.title, "|"
            else:
                title, comparison = (
                    "",
                    f"{_format_speedup(scenario, clipserve, metrics)} | {metrics['agreement']:.4f}",
                )
            cells = " | ".join(
                _format_number(metrics[key]) for key in ("rate", "p50", "p99", "megabytes")
            )
            print(f"| {title} | {name} | {cells} | {comparison} |", flush=True)


def print_baselines(inputs, work_directory, arguments):
    if baselines := [BASELINES[key] for key in arguments.rows if key in BASELINES]:
        print("\n| Work | clipserve µs | Baseline µs | Ratio |\n|---|--:|--:|--:|")
    for measure in baselines:
        for title, clipserve, baseline in measure(inputs, work_directory, arguments.repeats):
            cells = " | ".join(map(_format_number, (clipserve, baseline)))
            print(f"| {title} | {cells} | {clipserve / baseline:.2f} |", flush=True)


def _format_speedup(scenario, clipserve, peer):
    """Format the median speedup and its range, marked as a tie if that comes within 5% of 1."""
    speedups = [
        peer_p50 / p50 if scenario.by_latency else rate / peer_rate
        for (rate, p50), (peer_rate, peer_p50) in zip(clipserve["runs"], peer["runs"], strict=True)
    ]
    low, high = min(speedups), max(speedups)
    tie = ", a tie" if low < 1.05 and high > 1 / 1.05 else ""
    return f"{statistics.median(speedups):.2f}x ({low:.2f} to {high:.2f}){tie}"


def _format_number(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


if __name__ == "__main__":
    main()
