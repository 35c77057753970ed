import os
import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest

from model.errors import ClipserveError
from model.training import processes
from tests.service.serving import wait_until_exited

SLOW_TASKS_SCRIPT = """
import functools, time
from model.training import processes
processes.count_usable_cores = lambda: 2
for _ in processes.run_in_processes([functools.partial(time.sleep, 0.1)] * 10_000):
    print(flush=True)
"""


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(processes, "count_usable_cores", lambda: 2)


def test_many_tasks_run_in_workers_and_a_few_run_inline(two_cores):
    assert os.getpid() not in processes.run_in_processes([os.getpid] * 6)
    assert set(processes.run_in_processes([os.getpid] * 2)) == {os.getpid()}


def test_a_killed_process_is_an_error_and_does_not_hang(two_cores):
    with pytest.raises(ClipserveError, match="was killed"):
        list(processes.run_in_processes([partial(os._exit, 1)] * 6))


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_run(stop_signal):
    with psutil.Popen([sys.executable, "-c", SLOW_TASKS_SCRIPT], stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        children = run.children()
        run.send_signal(stop_signal)
        run.communicate(timeout=60)
    assert len(children) >= 2
    wait_until_exited(children)


def test_a_worker_does_not_import_torch():
    modules = (
        "sys, service.cli, model.training.custom.loader, model.training.digits.lines.rendering"
    )
    script = f"import {modules}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
