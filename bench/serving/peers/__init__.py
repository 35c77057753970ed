"""Minimal hand-built servers to compare with. PEER_* variables hold their tuned settings."""

import os

from model.utils.hardware import count_usable_cores

PORT = int(os.environ["PEER_PORT"])
TASK = os.environ["PEER_TASK"]
MODEL = os.environ.get("PEER_MODEL")
ENGINE = os.environ["PEER_ENGINE"]
WORKERS = int(os.environ["PEER_WORKERS"])
BATCH = int(os.environ.get("PEER_BATCH", 1))
WAIT_MS = int(os.environ.get("PEER_WAIT_MS", 0))
THREADS = int(os.environ.get("PEER_THREADS", max(1, count_usable_cores() // WORKERS)))
