"""Time complete `clipserve index`, `export` and `import` commands.

    python -m bench.indexing rescan DATA     100,000 unchanged files
    python -m bench.indexing rename DATA     the same, once their directory is renamed
    python -m bench.indexing digits DATA     6,000 new small PNGs
    python -m bench.indexing photos DATA     new 12 MP JPEGs, with SigLIP
    python -m bench.indexing heic DATA       the same photos as HEICs
    python -m bench.indexing transfer DATA   SQLite to PostgreSQL and back, with random kills

DATA holds mnist/ and flickr/. `transfer` starts PostgreSQL from CLIPSERVE_TEST_POSTGRES_BIN.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir, closing, contextmanager
from hashlib import sha256
from io import BytesIO
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from bench.serving.inputs import BenchmarkInputs
from model.utils.batches import batched
from service.gallery.stores.factory import open_store
from service.settings import Settings
from tests.service.cli.indexing import count_embedded_images
from tests.service.gallery.api_helpers import list_all_items
from tests.service.gallery.postgres_server import PostgresServer
from tests.service.serving import make_environment, serve, wait_until

SIGLIP = "google/siglip-base-patch16-224"
PHOTO_COUNT = 32


def start_command(*arguments, **settings):
    command = [sys.executable, "-m", "service", *map(str, arguments)]
    return subprocess.Popen(command, env=make_environment(**settings), stdout=subprocess.DEVNULL)


def time_command(*arguments, **settings):
    start_time = time.perf_counter()
    assert start_command(*arguments, **settings).wait() == 0
    return time.perf_counter() - start_time


def write_digits(directory, data, count):
    if not directory.exists():
        for index, png in enumerate(BenchmarkInputs(data).generate_gallery(count)):
            (directory / str(index // 1000)).mkdir(parents=True, exist_ok=True)
            (directory / f"{index // 1000}/{index}.png").write_bytes(png)
    return directory


def write_photos(directory, data, kind, count=PHOTO_COUNT, **save_options):
    """Write 12 MP mosaics of four photos with sensor noise, so that they have realistic detail."""
    if not directory.exists():
        directory.mkdir()
        register_heif_opener()
        noise = np.random.default_rng(0).normal(0, 3, (3024, 4032, 1)).round().astype(np.int16)
        for index, batch in enumerate(batched(BenchmarkInputs(data).photos[: 4 * count], 4)):
            tiles = [
                np.asarray(ImageOps.fit(Image.open(BytesIO(file)), (2016, 1512))) for file in batch
            ]
            mosaic = np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
            noisy = (mosaic + noise).clip(0, 255).astype(np.uint8)
            Image.fromarray(noisy).save(directory / f"{index}.{kind.lower()}", kind, **save_options)
    return directory


def get_directory_size(directory):
    return sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())


@contextmanager
def use_checkout(checkout):
    """Commands and services that start meanwhile run that checkout's code."""
    with chdir(checkout), patch.dict(os.environ, PYTHONPATH=f"{checkout}:{checkout}/client"):
        yield


def time_index(directory, server, *options):
    """Return the wall-clock seconds, and the CPU seconds of the command plus the service."""

    def get_cpu_seconds():
        workers = psutil.Process(server.process.pid).children(recursive=True)
        return sum(os.times()[2:4]) + sum(sum(worker.cpu_times()[:2]) for worker in workers)

    initial_value = get_cpu_seconds()
    return time_command(
        "index", directory, "--url", server.url, *options
    ), get_cpu_seconds() - initial_value


def measure_alternately(title, checkouts, measure, repeat_count=3):
    times = {checkout: [] for checkout in checkouts}
    for repetition, checkout in product(range(repeat_count), checkouts):
        with use_checkout(checkout):
            times[checkout].append(measure(checkout, repetition))
    for checkout, timings in times.items():
        wall_seconds, cpu_seconds = np.median(timings, 0)
        print(
            f"{title}, {checkout.name}: {wall_seconds:.2f} s, {cpu_seconds:.2f} s of CPU",
            flush=True,
        )


def measure_rescan(work_directory, data, checkouts):
    directory = write_digits(work_directory / "digits", data, 100_000)
    with ExitStack() as stack:
        servers = {}
        for checkout in checkouts:
            with use_checkout(checkout):
                servers[checkout] = stack.enter_context(
                    serve(state_dir=work_directory / checkout.name)
                )
        measure_alternately(
            "First run",
            checkouts,
            lambda key, _: time_index(directory, servers[key]),
            repeat_count=1,
        )
        measure_alternately(
            "Unchanged",
            checkouts,
            lambda key, _: time_index(directory, servers[key]),
            repeat_count=5,
        )


def measure_rename(work_directory, data, checkouts):
    directory = write_digits(work_directory / "digits", data, 100_000)

    def measure(checkout, _):
        with serve(state_dir=work_directory / checkout.name) as server, ExitStack() as undo:
            time_index(directory, server)
            embedded = count_embedded_images(server)
            undo.callback(
                (renamed := directory.rename(work_directory / "renamed")).rename, directory
            )
            timings = time_index(renamed, server)
            assert count_embedded_images(server) == embedded
            return timings

    measure_alternately("Renamed", checkouts, measure, repeat_count=1)


def measure_first_run(directory, checkouts, repeat_count, **settings):
    """Each repetition fills a new gallery. The service's start is not counted."""

    def measure(checkout, _):
        with tempfile.TemporaryDirectory() as state:
            with serve(state_dir=state, **settings) as server:
                timings = time_index(directory, server)
            print(f"  store of {checkout.name}: {get_directory_size(Path(state)) / 1e6:.1f} MB")
        return timings

    title = (
        f"{len([*directory.rglob('*.*')]):,} files of {get_directory_size(directory) / 1e6:.0f} MB"
    )
    measure_alternately(title, checkouts, measure, repeat_count)


def measure_digits(work_directory, data, checkouts):
    measure_first_run(write_digits(work_directory / "digits-6000", data, 6000), checkouts, 3)


def measure_photos(work_directory, data, checkouts):
    measure_first_run(
        write_photos(work_directory / "jpeg", data, "JPEG", quality=92), checkouts, 1, model=SIGLIP
    )


def measure_heic(work_directory, data, checkouts):
    phone_options = {"thumbnails": [320], "tile_size": 512, "enc_params": {"preset": "ultrafast"}}
    directory = write_photos(work_directory / "heic", data, "HEIF", quality=50, **phone_options)
    measure_first_run(directory, checkouts, 1, model=SIGLIP)


def measure_transfer(work_directory, data, _):
    count, kill_count, rng = 6000, 5, random.Random(0)
    postgres_bin = os.environ["CLIPSERVE_TEST_POSTGRES_BIN"]
    directory = write_digits(work_directory / "digits-6000", data, count)

    def kill_after_progress(process, count_items, kill_server=lambda: None):
        initial_value = count_items()
        wait_until(lambda: count_items() > initial_value or process.poll() is not None)
        time.sleep(rng.uniform(0, 0.05))
        interrupted = process.poll() is None
        kill_server()
        process.kill()
        process.wait()
        return interrupted

    def import_with_kills(source, **storage):
        with closing(open_store(Settings(**storage))) as store:
            interrupted = sum(
                kill_after_progress(
                    start_command("import", source, **storage), lambda: store.get_counts().items
                )
                for _ in range(kill_count)
            )
        time_command("import", source, **storage)
        return interrupted

    def export_and_hash(name, **storage):
        time_command("export", target := temporary_directory / name, **storage)
        files = [file for file in target.rglob("*") if file.is_file()]
        return {file.relative_to(target): sha256(file.read_bytes()).digest() for file in files}

    with tempfile.TemporaryDirectory() as name, PostgresServer(postgres_bin) as database:
        temporary_directory, interrupted, committed_ids = Path(name), 0, set()
        for _ in range(kill_count):
            with serve(state_dir=temporary_directory / "first") as server:
                committed_ids |= {
                    item["id"] for item in list_all_items(server, collection="default", limit=1000)
                }
                interrupted += kill_after_progress(
                    start_command("index", directory, "--url", server.url),
                    lambda: server.client.get("/gallery?collection=default").json()["total"],
                    server.kill,
                )
        with serve(state_dir=temporary_directory / "first") as server:
            time_command("index", directory, "--url", server.url)
            items = list_all_items(server, limit=1000)
        paths = {item["metadata"]["path"] for item in items}
        lost_ids = committed_ids - {item["id"] for item in items}
        print(f"index, killed {interrupted} times with its service: {len(items):,} items for")
        print(f"  {len(paths):,} of {count:,} files, {len(lost_ids)} ids lost")
        original = export_and_hash("0", state_dir=temporary_directory / "first")
        stores = {"database_url": database.create()}, {"state_dir": temporary_directory / "second"}
        for step, storage in enumerate(stores):
            interrupted = import_with_kills(temporary_directory / str(step), **storage)
            is_identical = export_and_hash(str(step + 1), **storage) == original
            kind = "PostgreSQL" if step == 0 else "SQLite"
            outcome = "identical" if is_identical else "DIFFERENT"
            print(f"Into {kind}, killed {interrupted} times: {len(original):,} files, {outcome}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    benchmarks = {
        "rescan": measure_rescan,
        "rename": measure_rename,
        "digits": measure_digits,
        "photos": measure_photos,
        "heic": measure_heic,
        "transfer": measure_transfer,
    }
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, help="keeps the generated files for the next run")
    parser.add_argument("--beside", type=Path, help="another checkout, to measure alternately")
    arguments = parser.parse_args()
    checkouts = [path.resolve() for path in (arguments.beside, Path(__file__).parents[1]) if path]
    with tempfile.TemporaryDirectory() as temporary:
        work_directory = (arguments.work or Path(temporary)).resolve()
        work_directory.mkdir(parents=True, exist_ok=True)
        benchmarks[arguments.benchmark](work_directory, arguments.data.resolve(), checkouts)
