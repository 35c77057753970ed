"""Compare the output after ten kill -9s, and after a lost Ray node, with an uninterrupted job's.

python -m bench.embedding.interruptions WORK_DIRECTORY
"""

import argparse
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.dataset
import pyarrow.parquet as pq

from bench.embedding.inputs import build_command, save_small_model, write_tiny_images
from model.embedding.output import list_parts
from tests.model.embedding.ray_cluster import start_local_cluster

KILL_COUNT = 10


def count_rows(output_directory):
    return pyarrow.dataset.dataset(output_directory).count_rows()


def wait_for_new_part(process, output_directory):
    part_count = len(list_parts(output_directory))
    while len(list_parts(output_directory)) == part_count:
        assert process.poll() is None, "the job ended before it could be interrupted"
        time.sleep(0.01)


def run_uninterrupted(command, output_directory):
    subprocess.run(command, check=True)


def run_with_kills(command, output_directory):
    rng = random.Random(0)
    for kill_index in range(KILL_COUNT):
        with subprocess.Popen(command) as process:
            if kill_index % 3 != 2:  # every third kill comes during the start
                wait_for_new_part(process, output_directory)
            time.sleep(rng.random())
            assert process.poll() is None, "the job ended before it could be interrupted"
            process.kill()
        print(f"Killed at {count_rows(output_directory):,} rows", flush=True)
    subprocess.run(command, check=True)


def run_with_lost_node(command, output_directory):
    with start_local_cluster() as cluster:
        variables = os.environ | cluster.environment
        with subprocess.Popen([*command, "--ray", cluster.address], env=variables) as process:
            for _ in range(2):
                wait_for_new_part(process, output_directory)
            cluster.kill_worker_node()
            print(f"Lost a node at {count_rows(output_directory):,} rows", flush=True)
    assert process.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path, help="keeps the inputs between runs")
    parser.add_argument("--images", type=int, default=100_000, help="enough to outlast the kills")
    arguments = parser.parse_args()
    work_directory = arguments.work_directory.absolute()
    model = save_small_model(work_directory / "model")
    images = write_tiny_images(work_directory / f"tiny-{arguments.images}", arguments.images)
    expected_paths, expected_vectors = sorted(map(str, images.glob("*/*"))), None
    for run_job in run_uninterrupted, run_with_kills, run_with_lost_node:
        with tempfile.TemporaryDirectory() as output:
            run_job(build_command("embed", images, "--out", output, "--model", model), Path(output))
            table = pq.read_table(output).sort_by("path")
        assert table["path"].to_pylist() == expected_paths
        vectors = np.stack(table["embedding"].to_numpy())
        expected_vectors = vectors if expected_vectors is None else expected_vectors
        difference = np.abs(vectors - expected_vectors).max()
        print(f"{run_job.__name__}: each input once, largest difference {difference:g}", flush=True)
        assert difference < 1e-5


if __name__ == "__main__":
    main()
