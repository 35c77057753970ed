"""Run the encoder in actors on a Ray cluster. Ray Data schedules the tasks and retries them."""

import logging
import pickle
from collections.abc import Iterable, Iterator

import pyarrow as pa
import ray
from ray.exceptions import RayError

from model.embedding.encoder import BatchEncoder, EncoderConfig, choose_batch_size
from model.embedding.inputs import InputImage
from model.errors import ClipserveError
from model.utils.batches import batched

MAX_BLOCK_COUNT = 4096  # each block is a Ray task, which the driver has to track


class _EncoderActor(BatchEncoder):
    def __call__(self, block: pa.Table) -> Iterator[pa.Table]:
        for pickled_batch in block["batch"].to_pylist():
            yield self.encode_batch(pickle.loads(pickled_batch))


def encode_on_ray(
    config: EncoderConfig, images: Iterable[InputImage], address: str, requested_device: str
) -> Iterator[pa.Table]:
    """Yield the rows of `images`, from an actor for each GPU of the cluster, or else each core.

    The rows return to this process, so a retried task cannot write a row twice.
    """
    if address == "local":  # Ray would start a head node, which contacts hosts on the internet
        raise ClipserveError("--ray takes a running cluster. Omit it to use this machine's cores.")
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise ClipserveError(f"Cannot connect to the Ray cluster at {address}: {error}") from None
    try:
        device, actor_count, thread_count = _plan_actors(requested_device)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        batches = batched(images, choose_batch_size(config, device))
        items = [{"batch": pickle.dumps(batch)} for batch in batches]
        actor_count = min(actor_count, len(items))
        dataset = ray.data.from_items(items, override_num_blocks=min(len(items), MAX_BLOCK_COUNT))
        dataset = dataset.map_batches(
            _EncoderActor,
            fn_constructor_args=(config, device, thread_count),
            batch_size=None,
            batch_format="pyarrow",
            num_cpus=thread_count,
            num_gpus=int(device != "cpu"),
            # With a minimum of 1, the job continues on the remaining nodes when one is lost.
            compute=ray.data.ActorPoolStrategy(
                min_size=1, max_size=actor_count, initial_size=actor_count
            ),
        )
        # Prefetching would hold each finished block back until the next one is finished.
        tables = dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
        for table in tables:
            yield table.cast(config.schema)  # Ray does not preserve the metadata
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise ClipserveError(f"The job failed on the Ray cluster: {cause}") from error
    finally:
        ray.shutdown()


def _plan_actors(requested_device: str) -> tuple[str, int, int]:
    """Return the actors' device, their number and the threads of each."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpu_nodes = [node for node in nodes if node.get("GPU")]
    if requested_device == "cpu" or (requested_device == "auto" and not gpu_nodes):
        return "cpu", max(1, int(sum(node.get("CPU", 0) for node in nodes))), 1
    if requested_device not in ("auto", "cuda"):
        raise ClipserveError(f"With --ray, --device is auto, cpu or cuda, not {requested_device}.")
    if not gpu_nodes:
        raise ClipserveError("--device is cuda, but no node of the Ray cluster has a GPU.")
    cores_per_gpu = min(node.get("CPU", 0) // node["GPU"] for node in gpu_nodes)
    return "cuda", int(sum(node["GPU"] for node in gpu_nodes)), max(1, int(cores_per_gpu))
