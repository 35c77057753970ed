import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys

import httpx
import psutil
import pytest

from model.utils.hardware import count_gpus
from tests.service.serving import make_environment, serve, start_service_process, wait_until
from weights import DIGITS


def get_startup_error(*arguments, **settings):
    env = make_environment(port=0, **settings)
    process = start_service_process(["serve", *arguments], env, stderr=subprocess.PIPE, text=True)
    (line,) = process.communicate(timeout=120)[1].splitlines()
    assert process.returncode == 1
    return line


def test_the_banner_has_a_request_that_works(digits_server):
    assert re.match(r"Serving digits on \S+ \(\w+, \w+\) with 1 worker at ", digits_server.log)
    _, url = shlex.split(re.search(r"Try: +(.*)", digits_server.log)[1])
    assert "embeddings" in httpx.get(url, trust_env=False).json()


def test_a_port_in_use_by_another_clipserve_is_not_shared():
    with serve(workers=2) as first:
        assert "already in use" in get_startup_error(
            "--port", first.url.rpartition(":")[2], workers=2
        )


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGHUP")
def test_sighup_during_startup_reloads_afterwards(tmp_path):
    command, log = [sys.executable, "-m", "service", "serve"], tmp_path / "log"
    variables = make_environment(workers=1, state_dir=tmp_path) | {"TMPDIR": str(tmp_path)}
    with log.open("w") as file, subprocess.Popen(command, env=variables, stderr=file) as process:
        try:
            # The directory is created before the slow imports.
            wait_until(lambda: list(tmp_path.glob("clipserve-metrics-*")))
            process.send_signal(signal.SIGHUP)
            wait_until(lambda: process.poll() or "Reloaded" in log.read_text())
            assert process.poll() is None
        finally:
            process.terminate()


def test_invalid_setting_error_names_the_flag_or_variable():
    assert "Bad --workers" in get_startup_error("--workers", "0")
    assert "Bad CLIPSERVE_MAX_FILE_BYTES" in get_startup_error(max_file_bytes="plenty")


@pytest.mark.skipif(count_gpus() > 0, reason="there is a GPU")
def test_cuda_without_a_gpu_is_an_error():
    assert "cuda is not available" in get_startup_error("--device", "cuda")


def test_a_worker_startup_failure_is_one_line(tmp_path):
    weights = shutil.copytree(DIGITS, tmp_path / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:1000])
    assert str(weights) in get_startup_error("--model", weights.parent, "--workers", "1")


@pytest.mark.skipif(sys.platform != "linux" or count_gpus() > 0, reason="about Linux with no GPU")
def test_a_second_start_loads_no_torch_and_sends_no_telemetry(digits_server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as collector:
        address = f"http://127.0.0.1:{collector.getsockname()[1]}"
        for name in ("OTEL_EXPORTER_OTLP_ENDPOINT", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, address)
        monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
        with serve(new_interpreter=True) as server:
            assert server.client.get("/embed?text=a").status_code == 200
            (worker,) = psutil.Process(server.process.pid).children()
            assert not [mapping for mapping in worker.memory_maps() if "libtorch" in mapping.path]
        collector.setblocking(False)
        with pytest.raises(BlockingIOError):
            collector.accept()
