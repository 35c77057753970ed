import subprocess
import sys

import pytest
import torch

from model.errors import ClipserveError
from model.runtime import load_model
from model.training.precision import Precision
from model.utils import hardware
from model.utils.hardware import Device


def test_a_missing_gpu_is_an_error():
    with pytest.raises(ClipserveError, match="not available"):
        hardware.choose_device(f"cuda:{hardware.count_gpus()}")


FREE_BYTES = 4 << 30
# torch's messages, from c10/cuda.
OLD_DRIVER_ERROR = (
    "The NVIDIA driver on your system is too old (found version 12020). Please update it"
)
OLD_GPU_ERROR = (
    "CUDA error: no kernel image is available for execution on the device\nSearch for it"
)


@pytest.fixture
def install_gpus(monkeypatch):
    """Install fake GPUs. Each raises the given error, or works if that is None."""

    def install(*errors):
        def create_ones(size, device):
            if error := errors[torch.device(device).index]:
                raise RuntimeError(error)
            return torch.zeros(size)

        monkeypatch.setattr(hardware, "has_gpu_driver", lambda: True)
        monkeypatch.setattr(hardware, "call_in_subprocess", lambda _, *a: hardware.probe_gpus(*a))
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (FREE_BYTES, 2 * FREE_BYTES))
        monkeypatch.setattr(torch, "ones", create_ones)

    return install


@pytest.mark.parametrize(
    ("errors", "reason"),
    [
        ([OLD_DRIVER_ERROR], "too old (found version 12020)"),
        ([OLD_GPU_ERROR], "no kernel image"),
        ([], "0 GPUs"),
    ],
)
def test_a_gpu_that_runs_no_kernel_is_skipped_with_one_log_line(
    install_gpus, caplog, errors, reason
):
    install_gpus(*errors)
    assert hardware.choose_device("auto") == "cpu"
    (line,) = caplog.text.splitlines()
    assert "Using the CPU" in line and reason in line
    with pytest.raises(ClipserveError) as raised:
        hardware.choose_device("cuda")
    assert reason in str(raised.value) and "\n" not in str(raised.value)


def test_only_usable_gpus_are_selected(install_gpus):
    install_gpus(OLD_GPU_ERROR, None, None)
    assert hardware.choose_device("auto") == "cuda:1"
    assert hardware.choose_devices("cuda") == [
        Device("cuda:1", FREE_BYTES),
        Device("cuda:2", FREE_BYTES),
    ]
    assert hardware.choose_devices("cuda:2") == [Device("cuda:2", FREE_BYTES)]


def test_a_supervisor_probes_without_importing_torch():
    script = (
        "import sys; from model.utils import hardware; hardware.has_gpu_driver = lambda: True;"
        "assert hardware.choose_devices('auto') and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "start",
    [
        lambda: Precision("fp32", torch.device("cpu")),
        lambda: load_model(device="cpu", engine="torch", threads=1),
    ],
    ids=["training", "serving"],
)
def test_cudnn_neither_plans_attention_nor_rounds_fp32(start):
    torch.backends.cuda.enable_cudnn_sdp(True)
    torch.backends.cudnn.allow_tf32 = True
    start()
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert not torch.backends.cudnn.allow_tf32


def test_importing_the_model_package_disables_triton():
    assert pytest.importorskip("torch._native.common_utils").check_native_jit_disabled()


def test_an_unknown_device_is_an_error():
    with pytest.raises(ClipserveError, match="Unknown device"):
        hardware.choose_device("gpu")


def test_cgroup_limits_apply(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "CGROUP_DIRECTORY", tmp_path)
    host_resources = hardware.count_usable_cores(), hardware.get_usable_memory()
    (tmp_path / "cpu.max").write_text("max 100000\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert (hardware.count_usable_cores(), hardware.get_usable_memory()) == host_resources
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("1000000\n")
    assert (hardware.count_usable_cores(), hardware.get_usable_memory()) == (1, 1_000_000)
