"""Write the embeddings of a data set as Parquet files, with no server and no gallery."""

import argparse
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from model.data.photo_probe import PHOTO_MODEL, is_photo_dataset
from model.errors import ClipserveError
from model.utils.extras import require_packages
from service.cli.model_options import add_model_arguments, get_model_flags

if TYPE_CHECKING:
    import pyarrow as pa

    from model.data.reference import ImageReference
    from model.embedding.inputs import InputImage
    from model.embedding.resume import RowCounts
    from service.settings import Settings

EXAMPLES = """examples:
  clipserve embed photos/ --out vectors/ --model google/siglip2-base-patch16-224
  clipserve embed captions.csv --out vectors/ --model weights/small-trained
  clipserve embed 'shards/{00000..00099}.tar' --out vectors/ --model MODEL --ray auto
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="images, directories, tables, shards")
    add("--out", type=Path, required=True, metavar="DIRECTORY", help="a second run updates it")
    placement = parser.add_mutually_exclusive_group()
    placement.add_argument("--ray", metavar="ADDRESS", help="a Ray cluster: HOST:PORT, or auto")
    placement.add_argument("--workers", help="local processes (default: by cores, GPUs and memory)")
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from model.embedding.encoder import EncoderConfig
    from model.embedding.inputs import list_inputs
    from model.embedding.job import run_embedding_job
    from model.embedding.process_pool import encode_in_processes
    from model.runtime import find_model
    from service.settings import read_settings

    start_time = time.monotonic()
    if arguments.ray:
        require_packages("ray", purpose="--ray")
    settings = read_settings(**get_model_flags(arguments), workers=arguments.workers)
    artifact = find_model(settings.model)
    inputs, model_source = list_inputs(arguments.inputs), settings.model
    if not model_source:
        _reject_photos([image.reference for image in inputs.images.values()])
    if model_source and (model_path := Path(model_source).expanduser()).is_dir():
        model_source = str(model_path.absolute())  # a Ray actor has another working directory

    def encode_images(schema: "pa.Schema", images: Iterable["InputImage"]) -> Iterator["pa.Table"]:
        config = EncoderConfig(
            model_source,
            artifact.is_large,
            settings.engine,
            settings.precision,
            settings.image_limits,
            schema,
        )
        if arguments.ray:
            from model.embedding.ray_data import encode_on_ray

            return encode_on_ray(config, images, arguments.ray, settings.device)
        return encode_in_processes(config, images, *_plan_workers(settings, artifact.weights_bytes))

    output_directory = arguments.out.expanduser()
    counts = run_embedding_job(inputs, output_directory, artifact, encode_images)
    seconds = time.monotonic() - start_time
    print(_format_summary(counts, output_directory, artifact.config.name, seconds), file=sys.stderr)
    return int(counts.errors == counts.embedded + counts.unchanged)


def _reject_photos(references: list["ImageReference"]) -> None:
    """Raise if `references` are photos, for which the default model's embeddings are useless."""
    from model.data.reading import map_files
    from model.images.decode import open_image
    from model.runtime import load_model

    model = load_model(device="cpu", threads=1)

    def is_confident(content: bytes) -> bool:
        pixels = [model.preprocess_image(open_image(content))]
        return bool(model.create_label_set().score(model.encode_images(pixels)).confident[0])

    def get_confident_flags(sample: Sequence["ImageReference"]) -> list[bool]:
        return [result for result in map_files(is_confident, sample) if isinstance(result, bool)]

    if is_photo_dataset(references, get_confident_flags):
        raise ClipserveError(
            "The inputs do not look like single digits, which are all that the default model "
            f"supports. For photos, add --model {PHOTO_MODEL}. To use the default model anyway, "
            "add --model digits."
        )


def _plan_workers(settings: "Settings", weights_bytes: int) -> tuple[list[str], int]:
    """Return the device of each worker process, and the number of threads in each."""
    from model.utils.hardware import CPU, choose_devices, count_usable_cores, get_usable_memory
    from service.server.worker_plan import plan_workers

    devices, core_count = choose_devices(settings.device), count_usable_cores()
    planned = settings
    if devices == [CPU] and not settings.threads:
        # The server splits a batch among threads for latency. Throughput is higher with processes.
        planned = settings.model_copy(update={"threads": 1})
    workers = plan_workers(devices, weights_bytes, core_count, get_usable_memory(), planned)
    thread_count = settings.threads or max(1, core_count // len(workers))
    return [worker.device for worker in workers], thread_count


def _format_summary(
    counts: "RowCounts", output_directory: Path, model_name: str, seconds: float
) -> str:
    rate = f" ({counts.embedded / seconds:,.1f}/s)" if counts.embedded else ""
    lines = [
        f"Wrote {counts.embedded:,} rows to {output_directory} in {seconds:,.1f} s{rate}.",
        f"Model: {model_name}",
    ]
    details = {
        "Unchanged": counts.unchanged,
        "Rows with an error": counts.errors,
        "Removed, because their input no longer lists them": counts.removed,
        "Retained from inputs of earlier runs": counts.from_other_sources,
    }
    return "\n".join(lines + [f"{label}: {count:,}" for label, count in details.items() if count])
