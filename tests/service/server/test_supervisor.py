import os
import shutil
import signal
import sys

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from model.runtime import find_model
from tests.service.raw_http import connect, read_response, start_admitted_upload
from tests.service.serving import serve, wait_until
from tests.tiny import make_random_png, save_tiny_model

IMAGE = make_random_png(0)
NEW_CONNECTION = {"Connection": "close"}
BREAKABLE_ENGINE = """
from model.runtime import Model

def initialize(self, artifact, engine, original=Model.__init__):
    original(self, artifact, engine)
    encode, history = engine.encode_tokens, []
    fatal_ids = artifact.tokenizer(["a fatal fault"]).ids.tolist()
    transient_ids = artifact.tokenizer(["one bad batch"]).ids.tolist()

    def encode_tokens(ids):
        history.append(ids.tolist())
        if fatal_ids in history or history[-1] == transient_ids:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return encode(ids)

    engine.encode_tokens = encode_tokens

Model.__init__ = initialize
"""


def list_workers(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "resource_tracker" not in str(child.cmdline())]


def is_listening(server):
    try:
        connect(server).close()
    except ConnectionError:
        return False
    return True


def get_metric(server, name, **labels):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    (value,) = [
        sample.value for sample in samples if (sample.name, sample.labels) == (name, labels)
    ]
    return value


@pytest.fixture
def server():
    """A server with two workers."""
    with serve(workers=2) as server:
        yield server


def test_metrics_are_summed_across_workers_including_dead_ones(server):
    responses = [
        server.client.post("/classify", content=IMAGE, headers=NEW_CONNECTION) for _ in range(40)
    ]
    worker_prefixes = {response.headers["x-request-id"][:6] for response in responses}
    assert len(worker_prefixes) == 2
    wait_until(lambda: server.log.count("POST /classify 200") == 40)
    list_workers(server)[0].kill()
    wait_until(lambda: "died" in server.log)
    route = {"route": "/classify"}
    assert (
        get_metric(server, "clipserve_requests_total", method="POST", status="200", **route) == 40
    )
    assert get_metric(server, "clipserve_request_seconds_count", **route) == 40
    assert get_metric(server, "clipserve_batch_size_sum", queue="image") == 40
    assert get_metric(server, "clipserve_queue_depth", queue="image") == 0


def test_health_fails_until_a_dead_worker_is_replaced(server):
    def get_health_status():
        return server.client.get("/health").status_code

    assert get_health_status() == 200  # and the client now holds a connection to one of the workers
    port = int(server.url.rpartition(":")[2])
    (idle_worker,) = [
        worker
        for worker in list_workers(server)
        if not any(peer.raddr and peer.laddr.port == port for peer in worker.net_connections())
    ]
    idle_worker.kill()
    wait_until(lambda: get_health_status() == 503)
    wait_until(lambda: get_health_status() == 200)
    assert len(list_workers(server)) == 2
    assert idle_worker not in list_workers(server)
    assert get_metric(server, "clipserve_worker_restarts_total") == 1


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_requests_in_flight(server, signal_number):
    with start_admitted_upload(server, len(IMAGE)) as connection:
        os.killpg(server.process.pid, signal_number)
        wait_until(lambda: not is_listening(server))
        connection.sendall(IMAGE)
        assert read_response(connection)[0] == 200
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log


def test_workers_do_not_outlive_a_killed_supervisor(server):
    server.process.kill()
    wait_until(lambda: not is_listening(server))
    with pytest.raises(httpx.ConnectError):
        server.client.get("/health")


def collect_fingerprints(server):
    """Return the model fingerprints that the workers report."""
    responses = [server.client.get("/model", headers=NEW_CONNECTION) for _ in range(30)]
    return {response.json()["fingerprint"] for response in responses}


def test_a_changed_directory_is_served_only_after_sighup_and_no_request_fails(tmp_path):
    old = find_model(save_tiny_model(tmp_path)).fingerprint
    with serve(model=tmp_path, workers=2) as server:
        new = find_model(save_tiny_model(tmp_path, seed=1)).fingerprint
        list_workers(server)[0].kill()
        wait_until(lambda: "died" in server.log and server.client.get("/health").is_success)
        assert collect_fingerprints(server) == {old}

        def is_reloaded_under_load():
            for headers in ({}, NEW_CONNECTION):
                server.client.post("/embed", content=IMAGE, headers=headers).raise_for_status()
            return "Reloaded" in server.log

        server.process.send_signal(signal.SIGHUP)
        wait_until(is_reloaded_under_load)
        assert collect_fingerprints(server) == {new}

        (tmp_path / "model.safetensors").write_bytes(b"not weights")
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "Reloading failed" in server.log)
        assert collect_fingerprints(server) == {new}
        assert server.client.get("/health").status_code == 200
        for outcome in "succeeded", "failed":
            assert get_metric(server, "clipserve_reloads_total", outcome=outcome) == 1
        metrics = server.client.get("/metrics").text
        assert (new in metrics, old in metrics) == (True, False)  # in clipserve_model_info


def test_a_worker_that_cannot_be_replaced_leaves_the_others_serving(tmp_path):
    with serve(workers=2, state_dir=tmp_path / "state") as server:
        (lock := tmp_path / "state" / "setup.lock").unlink(missing_ok=True)
        lock.mkdir()  # a new worker cannot open the gallery
        list_workers(server)[0].kill()
        wait_until(lambda: "Trying again" in server.log)
        assert len(collect_fingerprints(server)) == 1
        assert server.client.get("/health").status_code == 503
        lock.rmdir()
        wait_until(lambda: server.client.get("/health").status_code == 200)


def test_metrics_survive_the_deletion_of_their_directory(server):
    (directory,) = server.log_file.parent.glob("clipserve-metrics-*")
    shutil.rmtree(directory)
    list_workers(server)[0].kill()
    wait_until(lambda: len(list(directory.glob("counter_*"))) == 3)  # with the supervisor's
    wait_until(lambda: server.client.get("/health").status_code == 200)
    assert len(collect_fingerprints(server)) == 1
    labels = {"method": "GET", "route": "/model", "status": "200"}
    wait_until(lambda: get_metric(server, "clipserve_requests_total", **labels) == 30)


def test_a_worker_whose_engine_has_died_is_replaced(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(BREAKABLE_ENGINE)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    with serve() as server:
        for text, replaced in (("one bad batch", False), ("a fatal fault", True)):
            before = list_workers(server)
            assert server.client.get("/embed", params={"text": text}).status_code == 500
            if replaced:
                wait_until(lambda: "died (exit code 1)" in server.log)
            assert server.client.get("/embed?text=seven").status_code == 200
            assert (list_workers(server) != before) == replaced
