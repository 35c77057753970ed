import os
import signal
import socket
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from model.runtime import load_model
from model.utils.hardware import count_gpus
from tests.quick import IS_QUICK, SLOW_FILES, skip_if_quick
from tests.service import serving
from tests.service.fork_server import ForkedProcess, ForkServer
from tests.service.gallery.postgres_server import PostgresServer
from tests.tiny import save_tiny_model

collect_ignore = SLOW_FILES if IS_QUICK else []


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """A new cache that all xdist workers share, unless CLIPSERVE_TEST_CACHE names one to reuse."""
    run_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        run_directory = run_directory.parent
    directory = os.environ.get("CLIPSERVE_TEST_CACHE") or run_directory / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLIPSERVE_CACHE_DIR", str(directory))
        yield


@pytest.fixture(scope="session", autouse=True)
def isolated_defaults(tmp_path_factory):
    """Keeps commands away from the developer's own service and gallery."""
    with socket.socket() as unlistening_socket, pytest.MonkeyPatch.context() as patch:
        unlistening_socket.bind(("127.0.0.1", 0))
        patch.setenv("CLIPSERVE_PORT", str(unlistening_socket.getsockname()[1]))
        patch.setenv("CLIPSERVE_STATE_DIR", str(tmp_path_factory.mktemp("state")))
        patch.delenv("CLIPSERVE_DATABASE_URL", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def fork_server(tmp_path_factory):
    """Makes `serve` fork its servers. It is None where that is not supported."""
    if sys.platform != "linux":
        yield None
        return
    with closing(ForkServer(tmp_path_factory.mktemp("metrics"))) as serving.fork_server:
        yield serving.fork_server


@pytest.fixture(autouse=True)
def single_torch_thread():
    """The torch engine sets the process's thread count, and idle OpenMP threads busy-wait."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@pytest.fixture
def embedded_servers(fork_server, monkeypatch):
    """Forks the embedded servers that this process starts, and lists their processes."""
    processes = []

    def start_process(*arguments, **options):
        popen = partial(ForkedProcess, fork_server) if fork_server else subprocess.Popen
        processes.append(popen(*arguments, **options))
        return processes[-1]

    replacement = SimpleNamespace(Popen=start_process, PIPE=subprocess.PIPE)
    monkeypatch.setattr("clipserve.embedded.subprocess", replacement)
    return processes


def save_exported_tiny_model(directory, **options):
    """Export the model in this process, so that no server has to import torch to do so."""
    load_model(save_tiny_model(directory, **options), device="cpu", threads=1)
    return directory


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, isolated_cache):
    """The directory of an untrained photo model with no labels and no samples."""
    return save_exported_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def other_tiny_model(tmp_path_factory, isolated_cache):
    """Like `tiny_model`, with the same name and different weights."""
    return save_exported_tiny_model(tmp_path_factory.mktemp("other"), seed=1)


@pytest.fixture(scope="session")
def test_data():
    """The directory of real-world test files, which are not in the repository."""
    if not (directory := os.environ.get("CLIPSERVE_TEST_DATA")):
        pytest.skip("CLIPSERVE_TEST_DATA is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def digits_model(isolated_cache):
    return load_model(device="cpu", threads=1)


@pytest.fixture(scope="session")
def database():
    skip_if_quick()
    if not (bin_directory := os.environ.get("CLIPSERVE_TEST_POSTGRES_BIN")):
        pytest.skip(
            "set CLIPSERVE_TEST_POSTGRES_BIN to the bin directory of PostgreSQL with pgvector"
        )
    with PostgresServer(bin_directory) as server:
        yield server


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, which the tested commands would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Run the slow files first, so that the xdist workers finish at about the same time."""
    slow_prefixes = tuple(f"tests/{path}" for path in SLOW_FILES)
    items.sort(key=lambda item: not item.nodeid.startswith(slow_prefixes))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not count_gpus():
        pytest.skip("needs a GPU")
