"""Benchmarks one scenario: each server is checked against clipserve's responses, then timed."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.serving.load import LoadGenerator, make_multipart_request, send_request
from bench.serving.servers import BenchmarkServer, start_server
from bench.serving.tuning import ENGINES, find_best_settings
from model.runtime import find_model, load_model

TUNED = Path(__file__).with_name("tuned.json")
MIN_AGREEMENT = 0.99


class RunningServer(NamedTuple):
    name: str
    server: BenchmarkServer
    load: LoadGenerator
    responses: list[dict]

    def run(self, seconds):
        self.server.resume()
        self.load.run(seconds)
        self.server.pause()

    def get_checked_metrics(self, scenario, expected):
        metrics = self.load.get_metrics()
        if metrics["errors"]:
            raise RuntimeError(f"{metrics['errors']} requests of {scenario.title} failed")
        agreement = _compute_agreement(scenario, self.responses, expected)
        if agreement < MIN_AGREEMENT and self.name not in scenario.inexact_peers:
            raise DisagreementError(f"its responses differ from clipserve's ({agreement:.4f})")
        return metrics | {"agreement": agreement}


class DisagreementError(Exception):
    pass


def compare(key, scenario, inputs, work_directory, repeats, peer_names=None):
    """Return each server's metrics. Their runs alternate, since a machine's speed drifts."""
    tuned = json.loads(TUNED.read_text())[key]
    names = [
        "clipserve",
        *(name for name in scenario.peers if not peer_names or name in peer_names),
    ]
    with ExitStack() as stack:
        started = {
            name: stack.enter_context(
                _start_warm_server(scenario, name, tuned.get(name, {}), inputs, work_directory)
            )
            for name in names
        }
        for _, entry in product(range(repeats), started.values()):
            entry.run(scenario.seconds)
    expected = started["clipserve"].responses
    return {name: entry.get_checked_metrics(scenario, expected) for name, entry in started.items()}


def tune(key, scenario, inputs, work_directory, peer_names=None):
    """Store each peer's best settings in tuned.json. Settings that change its results score 0."""
    with _start_warm_server(scenario, "clipserve", {}, inputs, work_directory) as clipserve:
        expected = clipserve.responses

    def measure(name, settings):
        with _start_warm_server(scenario, name, settings, inputs, work_directory) as peer:
            peer.run(scenario.seconds)
        try:
            metrics = peer.get_checked_metrics(scenario, expected)
        except DisagreementError as error:
            print(key, name, settings, error, flush=True)
            return 0
        print(key, name, settings, "{rate:.1f}/s {p50:.2f} ms".format(**metrics), flush=True)
        return 1 / metrics["p50"] if scenario.by_latency else metrics["rate"]

    for name in scenario.peers:
        if not peer_names or name in peer_names:
            tuned, engines = json.loads(TUNED.read_text()), ENGINES[name.rpartition(", ")[2]]
            if scenario.engine_of:
                engines = [tuned[scenario.engine_of][name]["engine"]]
            best = find_best_settings(
                scenario.get_initial_settings(name), engines, partial(measure, name)
            )
            tuned.setdefault(key, {})[name] = best
            lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in tuned.items()]
            TUNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@contextmanager
def _start_warm_server(scenario, name, options, inputs, work_directory):
    requests = list(map(scenario.make_request_factory(name), getattr(inputs, scenario.inputs)))
    if scenario.model:
        options = options | {"model": scenario.model}
    state, vectors = (
        _build_gallery(scenario.gallery_size, inputs, work_directory)
        if scenario.gallery_size
        else (None, _write_prompts(work_directory))
    )
    if name != "clipserve":
        options = options | {"task": scenario.task, "vectors": vectors}
    elif state:
        options = options | {"state_dir": state}
    with start_server(name, options, requests[-1]) as server:
        responses = [
            send_request(server.port, request)
            for request in requests[-(4 if scenario.slow else 100) :]
        ]
        server.wait_until_idle()
        load = LoadGenerator(server, requests, scenario.connections, scenario.slow)
        load.warm_up(1)
        server.pause()
        yield RunningServer(name, server, load, responses)


def _compute_agreement(scenario, responses, expected):
    """Return the lowest cosine to clipserve's embeddings, or 1 minus the largest score gap."""
    actual_values = np.array(list(map(_extract_values, responses)))
    expected_values = np.array(list(map(_extract_values, expected)))
    if scenario.path == "/embed":
        return float(np.vecdot(actual_values, expected_values).min())
    return float(1 - np.abs(actual_values - expected_values).max())


def _extract_values(response):
    if "scores" in response:
        return [
            entry["similarity"]
            for entry in sorted(response["scores"], key=lambda entry: entry["label"])
        ]
    if "results" in response:
        return [entry["similarity"] for entry in response["results"]]
    if "data" in response:  # Infinity responds in OpenAI's format
        return response["data"][0]["embedding"]
    return response["embeddings"][0]


def write_files(directory, files, suffix=".png"):
    directory.mkdir(parents=True, exist_ok=True)
    for index, file in enumerate(files):
        (directory / f"{index}{suffix}").write_bytes(file)
    return directory


def index_directory(directory, server):
    command = [sys.executable, "-m", "service", "index", directory]
    subprocess.run(
        [*command, f"--url=http://127.0.0.1:{server.port}"], check=True, capture_output=True
    )


def _write_prompts(work_directory):
    """Write the embeddings of the ten digits' prompts, for the peers."""
    if not (file := work_directory / f"prompts-{find_model(None).fingerprint}.npy").exists():
        np.save(file, load_model(threads=1).create_label_set().prompt_embeddings)
    return file


def _build_gallery(count, inputs, work_directory):
    """Build a state directory for clipserve, and the same vectors as a matrix for the peers."""
    directory = work_directory / f"gallery-{count}-{find_model(None).fingerprint}"
    state, matrix = directory / "state", directory / "matrix.npy"
    if not matrix.exists():
        files = list(inputs.generate_gallery(count))
        batches = [
            make_multipart_request("/embed", *files[start : start + 250])
            for start in range(0, count, 250)
        ]
        with start_server("clipserve", {"state_dir": state}, batches[0]) as server:
            index_directory(write_files(directory / "files", files), server)
            vectors = [send_request(server.port, batch)["embeddings"] for batch in batches]
        np.save(matrix, np.concatenate(vectors, dtype=np.float32))
    return state, matrix
