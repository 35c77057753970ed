import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from model.errors import ClipserveError
from model.utils.subprocesses import (
    call_in_subprocess,
    call_with_isolated_torch,
    share_torch_subprocess,
)
from tests.service.serving import wait_until


def test_the_result_is_unaffected_by_stdout_and_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text("raise SystemExit('the wrong model')")
    monkeypatch.setattr(sys, "path", [str(Path(entry).absolute()) for entry in sys.path])
    monkeypatch.chdir(tmp_path)
    assert call_in_subprocess("os:getppid") == os.getpid()
    assert call_in_subprocess("os:write", 1, b"noise") == 5


def test_errors_and_crashes_are_raised():
    with pytest.raises(ClipserveError, match="Unknown device"):
        call_in_subprocess("model.utils.hardware:choose_device", "gpu")
    with pytest.raises(ClipserveError, match="status 9"):
        call_in_subprocess("os:_exit", 9)


def test_calls_share_a_subprocess_until_the_outermost_block_ends(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    with share_torch_subprocess():
        with share_torch_subprocess():
            pid = call_with_isolated_torch("os:getpid")
        assert call_with_isolated_torch("os:getpid") == pid != os.getpid()
    assert not psutil.pid_exists(pid)


def test_the_child_exits_with_its_parent():
    script = "from model.utils.subprocesses import *; call_in_subprocess('time:sleep', 600)"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        wait_until(psutil.Process(parent.pid).children)
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
