"""OCR latency for a cheque's amount, a form, and a PDF of ten forms."""

import tempfile
from functools import partial
from io import BytesIO
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image

from bench.latency.timing import (
    enable_status_check,
    measure_command_ms,
    measure_median_ms,
    print_row,
)
from bench.latency.web_ui import open_page_timer
from bench.ocr.probes import list_labelled_files
from bench.ocr.scenes import generate_form
from bench.serving.inputs import encode
from clipserve import Client
from tests.service.serving import serve
from tests.service.web.actions import choose_files

FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
PAGE_COUNT = 10


def write_documents(directory, data_directory):
    amounts, rng = list_labelled_files(data_directory / "numbers/cheques"), np.random.default_rng(0)
    forms = [generate_form(amounts, [FONT], rng)[0] for _ in range(PAGE_COUNT)]
    first, *others = (Image.open(BytesIO(form)) for form in forms)
    (directory / "form.jpg").write_bytes(forms[0])
    pdf = encode(first, "PDF", save_all=True, append_images=others, resolution=150)
    (directory / "forms.pdf").write_bytes(pdf)
    return {
        "A cheque's amount": amounts[0][0],
        "A form": directory / "form.jpg",
        f"A PDF of {PAGE_COUNT} forms": directory / "forms.pdf",
    }


def _upload_file(file, page):
    choose_files(page, "Choose image", file)


def measure_ocr(settings, inputs):
    print("\n| ms | HTTP, first | HTTP | Client | Command | Web UI |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory, serve(**settings) as server:
        enable_status_check(server.client)
        for name, file in write_documents(Path(directory), inputs.data).items():
            request = partial(server.client.post, "/read", content=file.read_bytes())
            with Client(server.url) as client:
                calls = request, request, partial(client.read, file)
                cells = [measure_median_ms(call, 1) for call in calls]
            with open_page_timer(server.url) as measure_page_ms:
                web_ui_ms = measure_page_ms(
                    "view=read", "#numbers .text", partial(_upload_file, file)
                )
            print_row(
                name, *cells, measure_command_ms("read", file, "--all", **settings), web_ui_ms
            )
