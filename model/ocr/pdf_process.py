"""A pool of PDFium subprocesses. They are reused, because a start takes longer than a text page."""

import atexit
import pickle
import subprocess
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from model.errors import InputError, TooLargeError

MAX_IDLE_PROCESSES = 2

_idle_processes = deque[subprocess.Popen[bytes]]()


def call_pdf_worker(function_name: str, data: bytes, max_bytes: int, *arguments: object) -> Any:
    """Call a function of pdf_worker.py on the PDF `data`, within `max_bytes` of memory."""
    process, is_reusable = _acquire_process(), False
    assert process.stdin and process.stdout
    try:
        pickle.dump((function_name, data, max_bytes, *arguments), process.stdin)
        process.stdin.flush()
        result, failure = pickle.load(process.stdout)
        is_reusable = not failure and len(_idle_processes) < MAX_IDLE_PROCESSES
    except (EOFError, OSError, pickle.UnpicklingError) as error:
        message = "The PDF takes too much time or memory to render. Send its pages as images."
        raise InputError("damaged_pdf", message) from error
    finally:
        (_idle_processes.append if is_reusable else _stop_process)(process)
    if failure:
        raise (TooLargeError if failure[0] == "too_much_text" else InputError)(*failure)
    return result


def _acquire_process() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (process := _idle_processes.pop()).poll() is not None:
            _stop_process(process)
        return process
    # -P keeps this package's modules from shadowing those of the standard library.
    command = [sys.executable, "-P", str(Path(__file__).with_name("pdf_worker.py"))]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # closes the pipes and reaps the process
        process.kill()


@atexit.register
def _stop_idle_processes() -> None:
    while _idle_processes:
        _stop_process(_idle_processes.pop())
