"""`make test-quick` runs the tests that start no server, browser or training run."""

import os

import pytest

IS_QUICK = bool(os.environ.get("CLIPSERVE_TEST_QUICK"))

# Their tests train, open a browser, or start a service through the command or the client.
SLOW_FILES = [
    "client/test_local.py",
    "devices",
    "model/embedding",
    "model/export",
    "model/pretrained/test_open_clip_format.py",
    "model/training/custom/test_source.py",
    *(
        f"model/training/test_{name}.py"
        for name in (
            "examples",
            "finetune",
            "loop",
            "output",
            "processes",
            "run",
            "torchrun",
        )
    ),
    "compatibility/test_checkpoints.py",
    *(
        f"service/cli/test_{name}.py"
        for name in ("checkout", "connection", "gallery_target", "embed", "serve", "few_shot")
    ),
    "service/web",
]


def skip_if_quick():
    """Called by every helper that starts a server, so that tests need no marker."""
    if IS_QUICK:
        pytest.skip("starts a server")
