"""Logging to standard error, one line per event."""

import asyncio
import logging
import sys
import time
import warnings
from contextlib import suppress

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S"


def configure_logging(level: int = logging.INFO) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt=TIME_FORMAT)
    logging.getLogger("service").setLevel(level)
    # These libraries warn about malformed uploads, which the access log already records.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    logging.getLogger("PIL").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module=r"PIL\.")


class AccessLog:
    """Writes lines in batches. With `logging`, a short /embed takes 20% more CPU time."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, line: str) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_later(0.05, self._flush)
        self._lines.append(line)

    def _flush(self) -> None:
        prefix = time.strftime(f"{TIME_FORMAT} INFO ")
        lines, self._lines = self._lines, []
        with suppress(OSError):  # a full disk or a closed pipe must not stop the service
            sys.stderr.write("".join(f"{prefix}{line}\n" for line in lines))
