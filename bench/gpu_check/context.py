"""What the steps share: the device, the data, small models, and subprocess helpers.

All CUDA work is done by child processes, because a CUDA error lasts until its process ends.
"""

import platform
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

import psutil
import torch
import transformers

from model.data.mnist import load_mnist
from model.errors import ClipserveError
from model.runtime import find_model
from model.utils.hardware import choose_devices, count_usable_cores
from model.utils.subprocesses import call_in_subprocess
from tests.digits import write_small_mnist
from tests.model.pretrained.tiny import save_tiny_siglip
from tests.model.training.custom.datasets import write_classes

COMMAND_TIMEOUT_SECONDS = 600


class CheckContext:
    def __init__(self, directory, data, rehearsal):
        self.directory, self.rehearsal = directory, rehearsal
        self.device = "cpu" if rehearsal else "cuda"
        devices = choose_devices("cpu" if rehearsal else "auto")
        self.devices = [device.name for device in devices]
        self.free_bytes = sum(device.free_bytes for device in devices)
        if not rehearsal and self.devices == ["cpu"]:
            raise ClipserveError("No GPU works here. --rehearse runs the steps on the CPU.")
        if data:
            load_mnist(data, train=False)  # fails early if the files are missing
        self.mnist = write_small_mnist(directory / "data", 160) if rehearsal else data
        hardware = "A rehearsal on the CPU, whose timings mean nothing"
        if not rehearsal:
            name = call_in_subprocess("torch.cuda:get_device_name", self.devices[0])
            hardware = f"{len(self.devices)} x {name}"
        self.description = (
            f"{hardware}: {count_usable_cores()} cores, Python {platform.python_version()}, "
            f"torch {torch.__version__}, transformers {transformers.__version__}"
        )
        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()

    @cached_property
    def classes(self):
        return write_classes(self.directory / "classes")

    @cached_property
    def tiny_siglip(self):
        return find_model(save_tiny_siglip(self.directory / "tiny-siglip")).path

    @cached_property
    def vit(self):
        """SigLIP's ViT-B/16 with random weights, beside a tiny text tower."""
        if self.rehearsal:
            vision = transformers.SiglipVisionConfig(num_hidden_layers=1, image_size=32)
        else:
            vision = transformers.SiglipVisionConfig()
        original = save_tiny_siglip(self.directory / "vit-b-16")
        text = transformers.SiglipConfig.from_pretrained(original).text_config.to_dict()
        text["projection_size"] = vision.hidden_size
        config = transformers.SiglipConfig(text_config=text, vision_config=vision.to_dict())
        transformers.SiglipModel(config).save_pretrained(original)
        size = {"height": vision.image_size, "width": vision.image_size}
        transformers.SiglipImageProcessorPil(size=size).save_pretrained(original)
        return find_model(original).path


@contextmanager
def start_module(*arguments):
    """Start `python -m ARGUMENTS`. Yield the process and a function that reads its output."""
    with tempfile.NamedTemporaryFile() as log:
        command = [sys.executable, "-m", *map(str, arguments)]
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                yield process, partial(Path(log.name).read_text, errors="replace")
            finally:
                if process.poll() is None:
                    _kill_with_children(psutil.Process(process.pid))


def run_module(*arguments):
    """Run `python -m ARGUMENTS`, which must succeed, and return its output."""
    with start_module(*arguments) as (process, output):
        if process.wait(COMMAND_TIMEOUT_SECONDS):
            raise RuntimeError(f"status {process.returncode}:\n{output()[-6000:]}")
        return output()


def _kill_with_children(root):
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
