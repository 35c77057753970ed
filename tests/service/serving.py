"""A real `clipserve serve` process, on a free port."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from tests.quick import skip_if_quick
from tests.service.fork_server import ForkedProcess

INHERITED_VARIABLES = ("CLIPSERVE_CACHE_DIR", "CLIPSERVE_STATE_DIR")  # by tests/conftest.py

fork_server = None  # set by tests/conftest.py; benchmarks measure new interpreters


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    client: httpx.Client
    log_file: Path
    storage: dict  # the setting that opens its store

    @property
    def log(self):
        return self.log_file.read_text()

    def kill(self):
        """Send SIGKILL to the supervisor and all its workers."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def make_environment(**settings):
    """Return the environment for `settings`, without the developer's own CLIPSERVE_ variables."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("CLIPSERVE_") or name in INHERITED_VARIABLES
    }
    variables["CLIPSERVE_PORT"] = "0"  # so that no command finds the developer's service
    return variables | {f"CLIPSERVE_{name.upper()}": str(value) for name, value in settings.items()}


def start_service_process(arguments, env, new_interpreter=False, **options):
    """Return a `Popen` of `clipserve ARGUMENTS`, forked if possible to save the imports."""
    command = [sys.executable, "-m", "service", *map(str, arguments)]
    if fork_server and fork_server.can_run(env) and not new_interpreter:
        return ForkedProcess(fork_server, command, env=env, **options)
    return subprocess.Popen(command, env=env, **options)


def wait_until(condition, timeout_seconds=120):
    """Poll `condition`, and return its first truthy value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def find_embedded_servers(pid):
    """Return the embedded servers that the process `pid` has started."""
    servers = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.Error):
            servers += [child] if "service.server.embedded" in child.cmdline() else []
    return servers


def wait_until_exited(processes):
    def has_exited(process):
        try:
            # A container may have no init process to reap it.
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_exited, processes)))


@contextmanager
def serve(new_interpreter=False, **settings):
    """Start a server, by default with the shipped model, one worker and an empty gallery."""
    skip_if_quick()
    with tempfile.TemporaryDirectory() as directory:
        log_file = Path(directory, "log")
        settings = {"port": 0, "workers": 1, "state_dir": Path(directory, "state")} | settings
        store_setting = "database_url" if "database_url" in settings else "state_dir"
        with log_file.open("wb") as log:
            process = start_service_process(
                ["serve"],
                make_environment(**settings) | {"TMPDIR": directory},
                new_interpreter,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

        def find_url_in_log():
            assert process.poll() is None, log_file.read_text()
            return re.search(r"^Serving .* at (http://\S+)\n", log_file.read_text(), re.MULTILINE)

        # verify=False skips loading the CA certificates, which plain HTTP does not need.
        with httpx.Client(timeout=60, trust_env=False, verify=False) as client:
            server = Server("", process, client, log_file, {store_setting: settings[store_setting]})
            try:
                server.url = client.base_url = wait_until(find_url_in_log)[1]
                yield server
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                server.kill()
