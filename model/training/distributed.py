"""This process's device and rank, and collective operations, with or without torchrun."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import reduce

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from model.errors import ClipserveError
from model.training.processes import Result, run_in_processes
from model.utils.batches import batched
from model.utils.hardware import choose_device
from model.utils.progress import Progress


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def log_main(self, line: str) -> None:
        if self.is_main_process:
            print(line, file=sys.stderr)

    def get_shard_slice(self, row_count: int) -> slice:
        start = row_count * self.rank // self.world_size
        return slice(start, row_count * (self.rank + 1) // self.world_size)

    def gather_rows(self, local_rows: Tensor, row_count: int) -> Tensor:
        """Concatenate every rank's shard. It uses all_reduce, as all_gather needs equal shards."""
        if not dist.is_initialized():
            return local_rows
        rows = local_rows.new_zeros((row_count, *local_rows.shape[1:]), dtype=torch.float32)
        rows[self.get_shard_slice(row_count)] = local_rows
        dist.all_reduce(rows)
        return rows.to(local_rows.dtype)

    def gather_objects(self, local_value: Result) -> list[Result]:
        """Return the `local_value` of every rank, in rank order."""
        values = [local_value] * self.world_size
        if dist.is_initialized():
            dist.all_gather_object(values, local_value)
        return values

    def reduce_any(self, local_flag: bool) -> bool:
        """Return whether any rank's flag is set. It runs on the CPU, so no GPU is synchronized."""
        if not dist.is_initialized():
            return local_flag
        count = torch.tensor(int(local_flag))
        dist.all_reduce(count)
        return bool(count)

    def wait_for_all_ranks(self) -> None:
        self.reduce_any(False)

    def broadcast_scalar(self, value: float) -> float:
        """Return the main process's `value`, so that all ranks take the same branch."""
        return self.gather_objects(value)[0]

    def run_tasks(self, title: str, tasks: Sequence[Callable[[], Result]]) -> Iterator[Result]:
        """Distribute `tasks` over the ranks, and yield all results in order on each rank."""
        local_results = run_in_processes(tasks[self.rank :: self.world_size])
        progress = Progress(title, len(tasks), silent=not self.is_main_process)
        with closing(local_results), progress:
            for group in batched(tasks, self.world_size):
                # The last group may have no task for this rank.
                local_result = [next(local_results)] if self.rank < len(group) else []
                for results in self.gather_objects(local_result):
                    yield from results
                progress.advance(len(group))

    def wrap_model(self, network: nn.Module) -> nn.Module:
        if not dist.is_initialized():
            return network
        if self.device.type == "cuda":  # torch synchronizes batch statistics on GPUs only
            return DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(network))
        parallel_network = DistributedDataParallel(network)
        parallel_network.register_comm_hook(None, _reduce_gradients_in_rank_order)
        return parallel_network


def _reduce_gradients_in_rank_order(
    _: None,
    bucket: dist.GradBucket,  # type: ignore[name-defined]
) -> torch.futures.Future[Tensor]:
    """A DDP communication hook that makes a resumed run on CPUs bit-exact.

    all_reduce sums in an order that depends on a gradient's position in its bucket, and DDP
    rearranges the buckets after each process's first step.
    """
    gradients = [torch.empty_like(bucket.buffer()) for _ in range(dist.get_world_size())]
    gathered: torch.futures.Future[object]
    gathered = dist.all_gather(gradients, bucket.buffer(), async_op=True).get_future()

    def average_gradients(future: torch.futures.Future[object]) -> Tensor:
        future.wait()  # raises if the collective failed
        return reduce(torch.add, gradients) / len(gradients)

    return gathered.then(average_gradients)


@contextmanager
def init_distributed(requested_device: str) -> Iterator[DistributedContext]:
    """Join torchrun's process group, even with one process, which tests NCCL on a single GPU."""
    is_distributed = int(os.environ.get("WORLD_SIZE", "1")) > 1
    select_device = _select_rank_device if is_distributed else choose_device
    device = torch.device(select_device(requested_device))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not (is_distributed or dist.is_torchelastic_launched()):
        yield DistributedContext(device)
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield DistributedContext(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()


def _select_rank_device(requested_device: str) -> str:
    """Return this local rank's GPU. `auto` falls back to the CPU only if every rank would."""
    if requested_device != "auto" and not requested_device.startswith("cuda"):
        return choose_device(requested_device)
    try:
        return choose_device(f"cuda:{os.environ.get('LOCAL_RANK', '0')}")
    except ClipserveError:
        if choose_device(requested_device) != "cpu":
            raise
        return "cpu"
