"""Starts clipserve or a peer on 127.0.0.1. Peers are installed in an environment of their own."""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bench.serving.load import send_request

BENCH = Path(__file__).resolve().parents[1]
# Infinity needs an older transformers than clipserve, so it has an environment to itself.
REQUIREMENTS = {
    "mosec": "--ignore-installed mosec==0.9.8 onnx onnxruntime",  # mosec needs its program here
    "infinity": "infinity-emb[server,logging]==0.0.78 transformers==4.57.6 "
    "sentence-transformers==3.4.1 aiohttp",
}
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "INFINITY_ANONYMOUS_USAGE_STATS": "0", "HF_HUB_OFFLINE": "1"}


def install_peer_environment(name="mosec"):
    """Return the peer's Python, in an environment that shares this one's torch build."""
    directory = BENCH / ".peers" / name
    if not (directory / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
        (packages,) = directory.glob("lib/*/site-packages")
        project_packages = sysconfig.get_path("purelib")
        (packages / "project.pth").write_text(
            f"import site; site.addsitedir({project_packages!r})\n"
        )
        pip = [directory / "bin/python", "-m", "pip", "install", "-q", "--no-warn-conflicts"]
        subprocess.run(pip + REQUIREMENTS[name].split(), check=True)
        (directory / "installed").touch()
    return directory / "bin/python"


def build_command(name, port, options):
    """Return the command and environment variables that start a server."""
    if name == "clipserve":
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        return [sys.executable, "-m", "service", "serve", f"--port={port}", *flags], {}
    if name == "Infinity":
        return _build_infinity_command(port, options)
    variables = {f"PEER_{key.upper()}": str(value) for key, value in options.items()}
    variables |= {"PEER_PORT": str(port), "OPENBLAS_NUM_THREADS": "1"}
    variables["TORCHINDUCTOR_CACHE_DIR"] = str(BENCH / ".peers/inductor")
    server = name.partition(",")[0].lower()
    return [install_peer_environment(), "-m", f"bench.serving.peers.with_{server}"], variables


def _build_infinity_command(port, options):
    """Use Infinity's torch engine, which serves both SigLIP towers. It has no bf16 on a CPU."""
    engine_options = options["engine"].split("+")
    flags = [f"--model-id={options['model']}", f"--batch-size={options['batch']}"]
    flags += ["--host=127.0.0.1", f"--port={port}", "--engine=torch", "--device=cpu"]
    flags += ["--no-bettertransformer", "--no-model-warmup", "--log-level=warning"]
    flags.append("--compile" if "compile" in engine_options else "--no-compile")
    flags.append(f"--dtype={'int8' if 'int8' in engine_options else 'float32'}")
    variables = NO_TELEMETRY | {"OMP_NUM_THREADS": str(options["threads"])}
    return [install_peer_environment("infinity").with_name("infinity_emb"), "v2", *flags], variables


class BenchmarkServer:
    def __init__(self, port, process, directory):
        self.port, self.process, self.directory = port, process, directory

    def pause(self):
        """Some servers poll while idle, which would slow the one being timed."""
        os.killpg(self.process.pid, signal.SIGSTOP)

    def resume(self):
        os.killpg(self.process.pid, signal.SIGCONT)

    def list_processes(self):
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def measure_memory(self):
        """Return the bytes in all the server's processes, with shared pages counted once."""
        memory_infos = [process.memory_full_info() for process in self.list_processes()]
        return sum(info.uss for info in memory_infos) + max(
            info.rss - info.uss for info in memory_infos
        )

    def measure_cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.list_processes())

    def wait_until_idle(self):
        """Requests that wrk abandoned, or workers still loading, must not slow the next run."""
        for _ in range(300):
            before = self.measure_cpu_seconds()
            time.sleep(0.2)
            if self.measure_cpu_seconds() - before < 0.08:
                return


@contextmanager
def start_server(name, options, first_request):
    """Start a server, and yield it once it has responded to `first_request`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory, Path(directory, "log").open("w+") as log:
        if name == "clipserve":
            options = {"state_dir": Path(directory, "state")} | options
        command, variables = build_command(name, port, options)
        process = subprocess.Popen(
            command,
            cwd=directory,
            env=os.environ | variables | {"PYTHONPATH": str(BENCH.parent), "TMPDIR": directory},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + 300
            while True:
                try:
                    send_request(port, first_request)
                    break
                except OSError as error:
                    if process.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        raise RuntimeError(f"{name} did not start:\n{log.read(5000)}") from error
                    time.sleep(0.02)
            yield BenchmarkServer(port, process, Path(directory))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
