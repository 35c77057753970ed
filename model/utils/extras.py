"""Optional dependencies, and the installation instructions for each."""

import os
from importlib.util import find_spec

from model.errors import ClipserveError

# Read by the libraries as they are imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # it warns about SigLIP's own config

EXTRA_BY_PACKAGE = {
    **dict.fromkeys(("transformers", "sentencepiece", "open_clip"), "pretrained"),
    **dict.fromkeys(("onnxruntime", "onnxscript"), "onnx"),
    "ray": "ray",
}


def require_packages(*packages: str, purpose: str) -> None:
    """Raise ClipserveError if any of `packages` is not installed."""
    for package in packages:
        if not find_spec(package):
            raise make_missing_package_error(package, purpose)


def make_missing_package_error(package: str | None, purpose: str = "This") -> ClipserveError:
    remedy = "Install it, or use the full image in place of the slim one."
    if extra := EXTRA_BY_PACKAGE.get(package or ""):
        remedy = f"Run pip install '.[{extra}]' in the clone."
    return ClipserveError(f"{purpose} needs {package}, which is not installed here. {remedy}")
