"""Measures the gallery, with google/siglip-base-patch16-224.

    search       recall and latency in SQLite, compared with exact search and, once tuned, LanceDB
    lancedb      build and tune LanceDB's indexes (pip install lancedb)
    restart      time to the first search, and a worker's memory
    pgvector     recall and latency in PostgreSQL
    hybrid       top-1 accuracy of /search and /similar, and their latency among --items
    duplicates   accuracy of duplicate detection among photos, and its time among --items
    thumbnails   the first view of 60 photos of 12 megapixels
    crash        20 kills during concurrent writes

PHOTOS has the directories flickr (Flickr8k's photos, and test.csv with a `caption` column), tags
(COCO photos) and grocery. Expensive inputs are cached in --work: 15 GB for a million items.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as `clipserve serve` sets it

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from bench.gallery.inputs import BenchmarkInputs
from tests.service.gallery.crash_recovery import run_crash_test

JOBS = {
    "search": ("scale", "compare_searches"),
    "lancedb": ("lancedb_peer", "tune_indexes"),
    "restart": ("scale", "measure_restart"),
    "pgvector": ("postgres", "measure_pgvector"),
    "hybrid": ("hybrid_search", "measure_hybrid_search"),
    "duplicates": ("duplicates", "measure_duplicates"),
    "thumbnails": ("thumbnails", "measure_thumbnails"),
}

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("job", choices=[*JOBS, "crash"])
parser.add_argument("photos", nargs="?", type=Path, default=Path("data"))
parser.add_argument("--items", type=int, default=100_000)
parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "clipserve-gallery"))
arguments = parser.parse_args()
if arguments.job == "crash":
    with tempfile.TemporaryDirectory() as state:
        print(f"20 kills, {run_crash_test(20, state_dir=state):,} acknowledged writes, none lost")
else:
    module, function = JOBS[arguments.job]  # imported lazily: each has its own dependencies
    run = getattr(import_module(f"bench.gallery.{module}"), function)
    run(BenchmarkInputs(arguments.photos, arguments.work), arguments.items)
