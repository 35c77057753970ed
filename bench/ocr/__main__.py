"""Measures /read through HTTP, and its speed beside RapidOCR's.

    python -m bench.ocr DATA --fonts /usr/share/fonts

DATA holds receipts/, numbers/SET/ and non-digits/letters/, each with labels, and digits/SET/DIGIT/.
The even half guided the design and fitted the calibrator. The odd half is held out.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from bench.ocr.datasets import create_loaders
from bench.ocr.invoices import generate_invoices
from bench.ocr.peer import load_peer
from bench.ocr.scoring import count_recalled_amounts, has_labelled_total, score_response
from model.utils.hardware import count_usable_cores
from tests.service.serving import serve

HALF_NAMES = ("even", "odd")
ROTATED_RECEIPT_STEP = 3  # every third receipt is also read in the other three orientations


def read_files(client, files):
    def read_file(data):
        return client.post("/read", content=data, timeout=300).raise_for_status().json()

    with ThreadPoolExecutor(count_usable_cores()) as pool:
        return list(pool.map(read_file, files))


def report_accuracy(title, set_name, cases, responses):
    pairs = [(response, case.expected) for response, case in zip(responses, cases, strict=True)]
    outcomes = [outcome for pair in pairs for outcome in score_response(set_name, *pair)]
    is_correct, is_confident, _ = np.array(outcomes, bool).T
    line = (
        f"{title}: {len(outcomes)} numbers, {is_correct.mean():.1%} exact, "
        f"{is_confident.mean():.1%} confident, "
        f"{(is_confident & ~is_correct).sum()} of those {is_confident.sum()} wrong"
    )
    if set_name == "receipts":
        recalled, total = np.sum([count_recalled_amounts(*pair) for pair in pairs], axis=0)
        line += f"; {recalled} of {total} amounts recalled; labelled totals "
        line += f"{sum(has_labelled_total(*pair) for pair in pairs)} of {len(pairs)}"
    print(line, flush=True)


def measure_rotations(client, title, cases):
    for degrees in (0, 90, 180, 270):
        files, sizes = [], []
        for case in cases:
            image, file = Image.open(BytesIO(case.data)), BytesIO()
            image.rotate(degrees, expand=True).save(file, "PNG", compress_level=1)
            files.append(file.getvalue())
            sizes.append(image.size)
        responses = read_files(client, files)
        for response, (width, height) in zip(responses, sizes, strict=True):
            for number in response["numbers"]:  # to the coordinates of the transcript
                left, top, right, bottom = number["box"]
                number["box"] = {
                    0: (left, top, right, bottom),
                    90: (width - bottom, left, width - top, right),
                    180: (width - right, height - bottom, width - left, height - top),
                    270: (top, height - right, bottom, height - left),
                }[degrees]
        report_accuracy(f"{title}, {degrees} degrees", "receipts", cases, responses)


def measure_invoices(client, title, invoices):
    matches = []
    for (_, _, expected), response in zip(
        invoices, read_files(client, [pdf for _, pdf, _ in invoices]), strict=True
    ):
        actual = [
            (number["value"], number["row_label"], number["column_label"])
            for number in response["numbers"]
            if number["confident"]
        ]
        values = [value for value, *_ in actual]
        matches += [(number[0] in values, number in actual) for number in expected]
    values, labels = np.mean(matches, axis=0)
    print(f"{title}: {len(matches)} numbers, {values:.1%} values, {labels:.1%} with both labels")


def measure_seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_pdf_speed(client, invoices):
    read_lines, seconds = load_peer(count_usable_cores()), []
    for _, pdf, _ in invoices:
        rendering = client.post("/read/page", content=pdf).content
        calls = partial(client.post, "/read", content=pdf), partial(read_lines, rendering)
        seconds.append([measure_seconds(call) for call in calls])
    clipserve_seconds, peer_seconds = map(statistics.median, zip(*seconds, strict=True))
    print(f"digital page, median: {clipserve_seconds:.3f} s, RapidOCR {peer_seconds:.3f} s")


def measure_command_speed(cases):
    """Time both programs on a directory of `cases`, from start to exit, each on all cores."""
    with tempfile.TemporaryDirectory() as directory:
        for index, case in enumerate(cases):
            Path(directory, f"{index}.jpg").write_bytes(case.data)
        for arguments in (("service", "read", "--all"), ("bench.ocr.peer",)):
            command = [sys.executable, "-m", *arguments, directory]
            run_command = partial(subprocess.run, command, check=True, capture_output=True)
            seconds = measure_seconds(run_command)
            print(f"{len(cases)} receipts, {arguments[0]}: {seconds:.1f} s", flush=True)


def create_invoices(half):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        return list(generate_invoices(browser.new_page(), half))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fonts", type=Path, required=True, help="a directory of fonts")
    parser.add_argument("--only", default="", help="a regular expression for the sections to run")
    parser.add_argument("--half", choices=HALF_NAMES, help="default: both")
    arguments = parser.parse_args()
    is_selected = re.compile(arguments.only).search
    loaders = create_loaders(arguments.data, arguments.fonts)
    with serve(workers=count_usable_cores(), threads=1) as server:
        for half_name in [arguments.half] if arguments.half else HALF_NAMES:
            half = HALF_NAMES.index(half_name)
            for name in filter(is_selected, loaders):
                cases = loaders[name](half)
                responses = read_files(server.client, [case.data for case in cases])
                report_accuracy(f"{name}, {half_name}", name, cases, responses)
            if is_selected("rotations"):
                cases = loaders["receipts"](half)[::ROTATED_RECEIPT_STEP]
                measure_rotations(server.client, f"rotations, {half_name}", cases)
            if is_selected("invoices"):
                measure_invoices(server.client, f"invoices, {half_name}", create_invoices(half))
        if is_selected("page speed"):
            measure_pdf_speed(server.client, create_invoices(0)[::6])
    if is_selected("command"):
        measure_command_speed(loaders["receipts"](0))


if __name__ == "__main__":
    main()
