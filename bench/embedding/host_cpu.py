"""Host CPU time per image with an engine that returns immediately, compared with release 0.3.0.

python -m bench.embedding.host_cpu WORK_DIRECTORY PHOTO_DIRECTORY CHECKOUT_OF_0.3.0
"""

import argparse
import http.client
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import psutil

from bench.embedding.inputs import REPOSITORY_ROOT, build_command, save_small_model, write_photos

DIMENSION = 768
PREPROCESSING = {
    "SigLIP": {"kind": "photo", "size": 224, "resample": "bilinear"},
    "CLIP": {"kind": "photo", "size": 224, "short_edge": 224, "resample": "bicubic"},
}
# The preprocessing, the size of the photos and their number.
CASES = [("SigLIP", (500, 375), 800), ("CLIP", (500, 375), 800), ("SigLIP", (4000, 3000), 18)]
STARTUP_PHOTO_COUNT = 2  # a run on this many is subtracted, to exclude the startup time
# Runs in the checkout of release 0.3.0, and uses that release's module and method names.
RELEASE_LOADER_SCRIPT = """
import sys
from pathlib import Path
from model import loaded
from model.data import reading
reader = reading.Reader(loaded.find_model(sys.argv[1]).config.preprocessing)
paths = sorted(Path(sys.argv[2]).iterdir())
for start in range(0, len(paths), 64):
    reader.again(paths[start : start + 64])
"""


def build_process_options(checkout):
    search_path = [checkout, checkout / "client", Path(__file__).with_name("stub_engine")]
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, search_path)),
        "STUB_ENGINE_DIMENSION": str(DIMENSION),
        "CLIPSERVE_DEVICE": "cpu",
    }
    return {"cwd": checkout, "env": os.environ | variables}


@contextmanager
def start_server(checkout, model):
    """Yield the server's process and a connection to it."""
    with tempfile.TemporaryDirectory() as state:
        options = ["--port=0", "--workers=1", f"--model={model}", f"--state-dir={state}"]
        log = Path(state, "log")
        with (
            log.open("w") as writer,
            log.open() as reader,
            subprocess.Popen(
                build_command("serve", *options),
                stdout=writer,
                stderr=writer,
                **build_process_options(checkout),
            ) as process,
        ):
            try:
                output = ""
                while not (match := re.search(r"Serving .* at http://\S+:(\d+)\D", output)):
                    assert process.poll() is None, output
                    time.sleep(0.1)
                    output += reader.read()
                with closing(http.client.HTTPConnection("127.0.0.1", int(match[1]))) as connection:
                    yield psutil.Process(process.pid), connection
            finally:
                process.terminate()


def measure_classify(server, photo_directory):
    process, connection = server
    files = [path.read_bytes() for path in sorted(photo_directory.iterdir())]

    def post_files(files):
        for file in files:
            connection.request("POST", "/classify?labels=cat&labels=dog", file)
            response = connection.getresponse()
            body = response.read()
            assert response.status == 200, body
        return sum(sum(member.cpu_times()[:2]) for member in [process, *process.children(True)])

    connection.close()  # the server may have closed it while it was idle
    start_seconds = post_files(files[:STARTUP_PHOTO_COUNT])
    return (post_files(files) - start_seconds) / len(files)


def measure_command(build_arguments, checkout, startup_directory, photo_directory):
    def run_command(directory):
        with tempfile.TemporaryDirectory() as output:
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            options = build_process_options(checkout)
            subprocess.run(build_arguments(directory, output), check=True, **options)
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    photo_count = len(list(photo_directory.iterdir())) - STARTUP_PHOTO_COUNT
    return (run_command(photo_directory) - run_command(startup_directory)) / photo_count


def measure_case(model, photos, startup_photos, release_checkout, repeat_count):
    """Return the median seconds per image of each code path. The repeats are interleaved."""

    def build_embed_command(directory, output):
        # One worker, so that both runs of `measure_command` start the same processes.
        return build_command("embed", directory, "--out", output, "--model", model, "--workers=1")

    def measure_python(checkout, *arguments):
        def build_arguments(directory, _):
            return [sys.executable, *arguments, model, directory]

        return measure_command(build_arguments, checkout, startup_photos, photos)

    with ExitStack() as stack:
        old_server = stack.enter_context(start_server(release_checkout, model))
        new_server = stack.enter_context(start_server(REPOSITORY_ROOT, model))
        measurements = {
            "0.3.0 classify": partial(measure_classify, old_server, photos),
            "classify": partial(measure_classify, new_server, photos),
            "0.3.0 loader": partial(measure_python, release_checkout, "-c", RELEASE_LOADER_SCRIPT),
            "loader": partial(
                measure_python, REPOSITORY_ROOT, "-m", "bench.embedding.training_loader"
            ),
            "embed": partial(
                measure_command, build_embed_command, REPOSITORY_ROOT, startup_photos, photos
            ),
        }
        runs = [[measure() for measure in measurements.values()] for _ in range(repeat_count)]
    return dict(zip(measurements, map(statistics.median, zip(*runs, strict=True)), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "work_directory", "photo_directory", "release_checkout":
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Photos | Preprocessing | Path | 0.3.0, ms | Now, ms | Ratio |")
    print("|---|---|---|--:|--:|--:|")
    for name, size, photo_count in CASES:
        config = json.dumps({"dim": DIMENSION, "preprocessing": PREPROCESSING[name]})
        model = save_small_model(
            arguments.work_directory / name, config, arguments.release_checkout
        )
        photos, startup_photos = (
            write_photos(arguments.work_directory, arguments.photo_directory, size, count)
            for count in (photo_count, STARTUP_PHOTO_COUNT)
        )
        seconds = measure_case(
            model, photos, startup_photos, arguments.release_checkout, arguments.repeats
        )
        # Release 0.3.0 has no `embed`. Its loader reads, hashes and preprocesses as `embed` does.
        for path, baseline in ("classify", "classify"), ("loader", "loader"), ("embed", "loader"):
            old, new = 1000 * seconds[f"0.3.0 {baseline}"], 1000 * seconds[path]
            cells = f"{old:.2f} | {new:.2f} | {new / old:.2f}"
            print(f"| {size[0]} x {size[1]} | {name} | {path} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
