"""Medians of a few calls, printed as rows of a Markdown table."""

import statistics
import subprocess
import sys
import time

from tests.service.serving import make_environment


def measure_median_ms(function, repeat_count=5):
    durations_ms = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations_ms.append(1000 * (time.perf_counter() - start_time))
    return statistics.median(durations_ms)


def print_row(name, *cells):
    formatted_cells = ("" if cell is None else f"{cell:,.1f}" for cell in cells)
    print(f"| {name} | {' | '.join(formatted_cells)} |", flush=True)


def run_command(*arguments, **settings):
    """Run `clipserve ARGUMENTS`, from the checkout that is the working directory."""
    command = [sys.executable, "-m", "service", *map(str, arguments)]
    result = subprocess.run(command, env=make_environment(**settings), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def measure_command_ms(*arguments, **settings):
    return measure_median_ms(lambda: run_command(*arguments, **settings), 3)


def enable_status_check(http):
    """Make the httpx client `http` raise on an error response, which must not be timed."""
    http.event_hooks["response"].append(lambda response: response.raise_for_status())
