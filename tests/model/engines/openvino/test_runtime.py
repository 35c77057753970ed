import signal
import subprocess
import sys

from model.engines.openvino.cache import ExportCache
from model.engines.openvino.runtime import CompiledGraph
from model.runtime import find_model


def free_graphs_and_raise_signal(file):
    first, second = (CompiledGraph(file, "fp32", 1) for _ in range(2))
    del first
    del second
    signal.signal(signal.SIGTERM, lambda *_: print("handled"))
    signal.raise_signal(signal.SIGTERM)


def test_signal_is_handled_after_graphs_are_freed_out_of_order(tiny_model):
    candidates = {"image": ["fp32"], "text": ["fp32"]}
    file = ExportCache(find_model(tiny_model), candidates, 1).get_or_create(["text"])["text"].file
    command = [sys.executable, "-m", "tests.model.engines.openvino.test_runtime", file]
    assert subprocess.check_output(command).strip() == b"handled"


if __name__ == "__main__":  # in a subprocess, because a failure is a segmentation fault
    free_graphs_and_raise_signal(sys.argv[1])
