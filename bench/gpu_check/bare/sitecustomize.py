"""Python runs this first in each process of the check. It hides what a GPU job must not need."""

import importlib.metadata
import sys

HIDDEN = (
    *("openvino", "playwright", "openai", "faiss", "watchfiles", "psycopg", "pgvector"),
    *("rapidocr", "pypdfium2", "open_clip", "ftfy"),
)
CLIENT = DISTRIBUTION = "clipserve"

sys.modules.update(dict.fromkeys([*HIDDEN, CLIENT]))  # importing a None entry fails
_from_name = importlib.metadata.Distribution.from_name


def _find_other_distribution(name):
    if name == DISTRIBUTION:
        raise importlib.metadata.PackageNotFoundError(name)
    return _from_name(name)


importlib.metadata.Distribution.from_name = staticmethod(_find_other_distribution)
