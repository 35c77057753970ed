import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

from model.data.photo_probe import PHOTO_MODEL
from model.embedding.output import list_parts
from model.engines.parity import PHOTO_DIRECTORY
from model.images.decode import open_image
from service.cli import main
from tests.model.embedding.ray_cluster import start_local_cluster
from tests.quick import skip_if_quick
from tests.service.serving import make_environment, wait_until, wait_until_exited
from tests.tiny import make_random_png

FILES = [make_random_png(seed) for seed in range(16)]
BATCH_SIZE = 256  # of a worker's task, for a small model
IMAGE_COUNT = 8 * BATCH_SIZE


class BlockingDataset:
    """A table of images in which each batch but the first begins with a named pipe.

    A worker blocks on the pipe, so a test can interrupt the job at a known point.
    """

    def __init__(self, directory):
        directory.mkdir()
        self.paths = [directory / f"{index:05}.png" for index in range(IMAGE_COUNT)]
        self.table = directory / "images.csv"
        self.table.write_text("\n".join(["image", *map(str, self.paths)]))
        self._pipes, self._writers = self.paths[BATCH_SIZE::BATCH_SIZE], {}
        for index, path in enumerate(self.paths):
            if path in self._pipes:
                os.mkfifo(path)
            else:
                path.write_bytes(FILES[index % len(FILES)])

    def wait_for_two_blocked_workers(self, process):
        def are_blocked():
            assert process.poll() is None, process.stderr.read()
            for pipe in set(self._pipes) - set(self._writers):
                with suppress(OSError):  # it has no reader yet
                    self._writers[pipe] = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            return len(self._writers) == 2

        wait_until(are_blocked, 300)

    def unblock(self):
        for pipe in self._pipes:
            pipe.unlink()
            pipe.write_bytes(FILES[0])
        for descriptor in self._writers.values():
            with suppress(BrokenPipeError):  # its reader was killed
                os.write(descriptor, FILES[0])
            os.close(descriptor)


@pytest.fixture
def dataset(tmp_path):
    skip_if_quick()
    return BlockingDataset(tmp_path / "images")


@contextmanager
def start_embed(*arguments, variables=None):
    command = [sys.executable, "-m", "service", "embed", "--device=cpu", "--model=digits"]
    command += map(str, arguments)
    variables = make_environment() | (variables or {})
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_success(process):
    _, log = process.communicate(timeout=300)
    assert process.returncode == 0, log
    return log


def assert_output_is_complete(output_directory, dataset, model):
    table = pq.read_table(output_directory).sort_by("path")
    assert table["path"].to_pylist() == list(map(str, dataset.paths))
    assert table.schema.metadata[b"model_fingerprint"].decode() == model.fingerprint
    vectors = model.encode_images([model.preprocess_image(open_image(file)) for file in FILES])
    expected = np.tile(vectors, (IMAGE_COUNT // len(FILES), 1))
    assert np.vecdot(np.stack(table["embedding"].to_numpy()), expected).min() > 0.9999


def test_a_killed_job_leaves_no_worker_and_resumes(dataset, tmp_path, digits_model):
    arguments = (dataset.table, "--out", output_directory := tmp_path / "vectors")
    with start_embed(*arguments, "--workers=2") as process:
        dataset.wait_for_two_blocked_workers(process)
        wait_until(lambda: list_parts(output_directory))
        workers = psutil.Process(process.pid).children()
    wait_until_exited(workers)
    dataset.unblock()
    with start_embed(*arguments) as process:
        assert f"Wrote {IMAGE_COUNT - BATCH_SIZE:,} rows" in wait_for_success(process)
    assert_output_is_complete(output_directory, dataset, digits_model)


def test_a_job_on_ray_survives_a_node_lost_during_a_task(dataset, tmp_path, digits_model):
    pytest.importorskip("ray")
    with start_local_cluster() as cluster:
        arguments = (dataset.table, "--out", tmp_path / "vectors", "--ray", cluster.address)
        with start_embed(*arguments, variables=cluster.environment) as process:
            dataset.wait_for_two_blocked_workers(process)  # each node has one core
            cluster.kill_worker_node()
            dataset.unblock()
            wait_for_success(process)
    assert_output_is_complete(tmp_path / "vectors", dataset, digits_model)


def test_the_exit_status_is_1_if_no_image_is_readable(tmp_path, capsys):
    (file := tmp_path / "page.jpg").write_text("<html>")
    assert main(["embed", str(file), "--out", str(tmp_path / "out"), "--device=cpu"]) == 1
    assert f"{file}: The file is not an image" in capsys.readouterr().err


def test_the_default_model_embeds_digits_and_rejects_photos(tmp_path, capsys):
    def run_embed(path, *options):
        return main(["embed", str(path), f"--out={tmp_path}/out", "--workers=1", *options])

    assert run_embed(PHOTO_DIRECTORY) == 1
    assert f"add --model {PHOTO_MODEL}" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert run_embed(Path(__file__).parents[3] / "examples/seven.jpg") == 0
    assert "Model: digits" in capsys.readouterr().err
    assert run_embed(PHOTO_DIRECTORY, "--model=digits") == 0


def test_an_error_in_a_worker_is_printed_as_one_line(tmp_path, capsys):
    (file := tmp_path / "0.png").write_bytes(make_random_png(0))
    options = ["--model=digits", "--device=cpu", "--engine=cuda-graphs"]
    assert main(["embed", str(file), "--out", str(tmp_path / "out"), *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "needs a GPU" in line
