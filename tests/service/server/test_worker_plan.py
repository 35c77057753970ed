import pytest

from model.utils.hardware import CPU, Device
from service.server.worker_plan import estimate_gpu_bytes, estimate_worker_bytes, plan_workers
from service.settings import Limits, Settings

GB = 1 << 30
SMALL, LARGE, HUGE = 2_000_000, 800_000_000, 3_500_000_000  # digits, SigLIP base and so400m


def make_gpus(*gigabytes):
    """Return GPUs of these sizes, less the probe's CUDA context."""
    return [Device(f"cuda:{index}", size * GB - GB // 2) for index, size in enumerate(gigabytes)]


@pytest.mark.parametrize(
    ("weights", "cores", "memory", "overrides", "threads"),
    [
        (SMALL, 4, 16 * GB, {}, [1] * 4),
        (SMALL, 4, GB // 2, {}, [4]),
        (SMALL, 4, 16 * GB, {"workers": 2}, [2] * 2),
        (SMALL, 4, 16 * GB, {"threads": 4}, [4]),
        (LARGE, 2, 16 * GB, {}, [2]),
        (LARGE, 32, 10 * GB, {}, [16] * 2),
        (SMALL, 4, 6 * GB, {}, [4]),  # two would fit only while neither uses OCR
    ],
)
def test_workers_follow_the_hardware(weights, cores, memory, overrides, threads):
    plan = plan_workers([CPU], weights, cores, memory, Settings(**overrides))
    assert [(worker.device, worker.threads) for worker in plan] == [("cpu", n) for n in threads]


@pytest.mark.parametrize(
    ("weights", "gpu_gigabytes", "workers"),  # with 2, 4, 8, 16 and 64 cores
    [
        (SMALL, 4, [1, 1, 1, 1, 1]),
        (SMALL, 8, [2, 3, 3, 3, 3]),
        (SMALL, 24, [2, 4, 4, 4, 4]),
        (SMALL, 80, [2, 4, 4, 4, 4]),
        (LARGE, 4, [1, 1, 1, 1, 1]),
        (LARGE, 8, [1, 1, 1, 1, 1]),
        (LARGE, 24, [1, 2, 4, 4, 4]),
        (LARGE, 80, [1, 2, 4, 4, 4]),
        (HUGE, 24, [1, 1, 1, 1, 1]),
        (HUGE, 80, [1, 2, 4, 4, 4]),
    ],
)
def test_a_gpu_gets_up_to_four_workers_in_half_of_its_memory(weights, gpu_gigabytes, workers):
    (gpu,) = make_gpus(gpu_gigabytes)
    for cores, expected in zip((2, 4, 8, 16, 64), workers, strict=True):
        plan = plan_workers([gpu], weights, cores, 128 * GB, Settings())
        assert [worker[:2] for worker in plan] == [("cuda:0", cores // expected)] * expected
        assert expected == 1 or expected * estimate_gpu_bytes(weights) <= gpu.free_bytes / 2


@pytest.mark.parametrize(
    ("gpus", "cores", "memory", "overrides", "expected"),
    [
        (make_gpus(80), 16, 128 * GB, {"search_engine": "torch"}, [0]),
        (make_gpus(80), 16, 128 * GB, {"search_engine": "torch", "workers": 2}, [0, 0]),
        (make_gpus(4), 2, 128 * GB, {"workers": 6}, [0] * 6),
        (make_gpus(80), 16, 128 * GB, {"threads": 8}, [0, 0]),
        (make_gpus(80), 16, 12 * GB, {}, [0, 0]),
        (make_gpus(80, 8), 16, 128 * GB, {}, [0, 0, 0, 0, 1]),
        (make_gpus(80, 80), 8, 128 * GB, {}, [0, 0, 1, 1]),
        (make_gpus(80, 80, 80), 2, 128 * GB, {}, [0, 1, 2]),
        (make_gpus(80, 80), 16, 128 * GB, {"workers": 3}, [0, 1, 0]),
    ],
)
def test_settings_and_the_host_bound_the_workers_of_each_gpu(
    gpus, cores, memory, overrides, expected
):
    plan = plan_workers(gpus, LARGE, cores, memory, Settings(**overrides))
    assert [worker.device for worker in plan] == [f"cuda:{index}" for index in expected]


@pytest.mark.parametrize(("memory", "workers"), [(GB // 2, None), (GB, None), (4 * GB, 4)])
def test_limits_are_lowered_to_fit_the_memory(memory, workers):
    plan = plan_workers([CPU], SMALL, 4, memory, Settings(workers=workers))
    planned = sum(estimate_worker_bytes(SMALL, Limits(**worker.limits)) for worker in plan)
    assert 0.99 * memory < planned <= memory


def test_a_limit_that_was_set_is_not_lowered():
    (worker,) = plan_workers([CPU], SMALL, 4, GB, Settings(max_decode_bytes=GB))
    assert worker.limits["max_decode_bytes"] == GB


def test_windows_gets_one_worker(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    assert len(plan_workers([CPU], SMALL, 8, 64 * GB, Settings())) == 1
