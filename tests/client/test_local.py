import gc
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from clipserve import Client, ClientError
from tests.service.serving import find_embedded_servers, make_environment, wait_until_exited
from tests.tiny import make_random_png

ROOT = Path(__file__).parents[2]
SEVEN = ROOT / "examples/seven.jpg"
SCRIPT = """
import sys, time
from clipserve import Client

client = Client.local()
print(client.classify(sys.argv[1]).label, flush=True)
try:
    print("interruptible", flush=True)
    time.sleep(100)
except KeyboardInterrupt:  # as a notebook does
    print(client.count(collection="default"), flush=True)
time.sleep(100)
"""


def test_a_temporary_gallery_is_private_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("CLIPSERVE_STATE_DIR", str(tmp_path / "real"))
    monkeypatch.setenv("CLIPSERVE_DATABASE_URL", f"postgresql:///real?host={tmp_path}")
    monkeypatch.setenv("CLIPSERVE_API_KEY", "public")
    with Client.local() as client:
        item = client.add(SEVEN, metadata={"code": "QT-7013"})
        assert client.search("qt 7013")[0].id == item.id
        (service,) = find_embedded_servers(os.getpid())
        assert {connection.laddr.ip for connection in service.net_connections()} == {"127.0.0.1"}
        for path in "/gallery", "/health", "/":
            for headers in {}, {"Authorization": "Bearer public"}:
                response = httpx.get(client.http.url + path, headers=headers, trust_env=False)
                assert response.status_code == 401
    assert not service.is_running()
    assert list(tmp_path.iterdir()) == []


def test_a_persistent_gallery_records_its_first_model(tiny_model, tmp_path):
    with Client.local(tiny_model, tmp_path, max_k=7) as client:
        item = client.add(make_random_png(0))
        assert client.limits["max_k"] == 7
    with Client.local("digits", tmp_path) as client:
        assert client.model().name == "digits"
    client = Client.local(state_dir=tmp_path)
    assert (client.model().name, client.get(item.id)) == ("tiny", item)
    del client
    gc.collect()
    assert find_embedded_servers(os.getpid()) == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"model": "./absent"}, "absent"), ({"colour": "red"}, "colour")],
)
def test_a_failed_start_is_an_error_that_leaves_no_files(settings, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with pytest.raises(ClientError, match=cause):
        Client.local(**settings)
    assert (find_embedded_servers(os.getpid()), list(tmp_path.iterdir())) == ([], [])


def test_the_server_survives_sigint_to_its_parent_but_not_sigkill(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "model.py").write_text("raise SystemExit('the user has a model of their own')")
    (temporary_directory := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [sys.executable, "script.py", SEVEN],
        cwd=tmp_path,
        env=make_environment()
        | {"PYTHONPATH": str(ROOT / "client"), "TMPDIR": str(temporary_directory)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as script:
        try:
            assert [script.stdout.readline() for _ in range(2)] == ["7\n", "interruptible\n"]
            services = find_embedded_servers(script.pid)
            os.killpg(script.pid, signal.SIGINT)
            assert script.stdout.readline() == "0\n"
        finally:
            script.kill()
    assert len(services) == 1
    wait_until_exited(services)
    assert list(temporary_directory.iterdir()) == []


def test_local_requires_the_server_package(tmp_path):
    shutil.copytree(ROOT / "client/clipserve", tmp_path / "clipserve")
    code = "import clipserve; clipserve.Client.local()"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert b"Only the client is installed" in result.stderr
