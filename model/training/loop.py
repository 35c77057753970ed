"""The training loop, the same for one process and for torchrun.

A step never reads a value back from the device, so the CPU can queue work ahead of a GPU.
"""

import math
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from model.artifact.tokenizer import Tokenizer
from model.errors import ClipserveError
from model.network.clip import MAX_LOGIT_SCALE, Clip
from model.training.checkpoint import load_checkpoint, save_checkpoint
from model.training.distributed import DistributedContext
from model.training.optimizers import build_optimizers
from model.training.precision import Precision
from model.training.presets import Recipe
from model.training.source import BatchSource
from model.training.step import backpropagate
from model.training.termination import TerminatedError, defer_sigterm
from model.training.validation import compute_accuracy, compute_mean_recall, compute_similarities
from model.utils.device_transfers import to_device
from model.utils.progress import Progress

LOG_INTERVAL_STEPS = 25  # reading the loss makes the CPU wait for the GPU
CHECKPOINT_INTERVAL_SECONDS = 600  # in addition to the checkpoint after each epoch


@dataclass
class TrainingState:
    """The progress of a run. The field names are checkpoint keys."""

    step: int = 0
    log: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    best_score: float = -1.0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def completed_epochs(self) -> int:
        """An epoch is complete once it has been validated."""
        return int(max((entry.get("epoch", 0) for entry in self.log), default=0))


class TrainingLoop(ABC):
    """Each step's randomness derives from the seed and the step index, so resuming is exact."""

    title = "Training"
    epoch_title = "Epoch"

    def __init__(
        self,
        network: nn.Module,
        example_count: int,
        recipe: Recipe,
        precision: Precision,
        context: DistributedContext,
    ) -> None:
        self.network = network.to(context.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.parallel_network = context.wrap_model(network)
        self.example_count, self.recipe = example_count, recipe
        self.precision, self.context = precision, context
        self.optimizers = build_optimizers(network, recipe, precision.name)
        world_size = context.world_size
        self.batch_size = min(recipe.batch_size, example_count) // world_size * world_size
        if self.batch_size < 2 * world_size:
            raise ClipserveError(
                f"The effective batch size {self.batch_size} is below the minimum of "
                f"{2 * world_size} (2 per process). Increase --batch-size, or the number of "
                f"training examples ({example_count})."
            )
        self.steps_per_epoch = example_count // self.batch_size
        self.total_steps = recipe.epochs * self.steps_per_epoch
        self.state = TrainingState()
        self._unlogged_losses: list[Tensor] = []

    @abstractmethod
    def _backpropagate(self, indices: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Accumulate the gradient of the examples at `indices`, and return their loss."""

    @abstractmethod
    def _compute_validation_score(self) -> float:
        """Return a score from 0 to 1, or NaN if the network has diverged."""

    def _sample_epoch(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.example_count)

    def _prefetch(self, indices: np.ndarray) -> None:  # noqa: B027
        """Optionally start loading the examples of a later step."""

    def fit(self, checkpoint: Path, *, resume: bool, validate_first: bool) -> TrainingState:
        """Train, then load the weights with the best validation score into the network.

        With `validate_first`, the initial weights are a candidate too. On SIGTERM, it saves
        `checkpoint` after the current step and raises TerminatedError.
        """
        if resume:
            self._restore(load_checkpoint(checkpoint))
        state, silent = self.state, not self.context.is_main_process
        with (
            Progress(self.title, self.total_steps, state.step, silent=silent) as progress,
            defer_sigterm() as sigterm,
        ):
            if validate_first and not resume:
                self._validate(0, progress)
            for epoch in range(state.completed_epochs + 1, self.recipe.epochs + 1):
                self._train_epoch(epoch, checkpoint, progress, sigterm)
                self._validate(epoch, progress)
                self._stop_if_terminated(sigterm, checkpoint)
                self._save(checkpoint)
        self.network.load_state_dict(state.best_weights)
        return state

    def _train_epoch(
        self, epoch: int, checkpoint: Path, progress: Progress, sigterm: threading.Event
    ) -> None:
        step_count = self.steps_per_epoch
        order = self._sample_epoch(np.random.default_rng([self.recipe.seed, 0, epoch]))
        batches = order[: step_count * self.batch_size].reshape(-1, self.batch_size)
        # Resuming with another world size can change the batch size, and so the epoch boundaries.
        first_step = (epoch - 1) * step_count
        self.state.step = min(max(self.state.step, first_step), first_step + step_count)
        self.network.train()
        last_save_time = time.monotonic()
        for batch_index in range(self.state.step - first_step, step_count):
            for indices in batches[batch_index : batch_index + 2]:
                self._prefetch(indices)
            self._unlogged_losses.append(self._step(batches[batch_index]))
            progress.advance()
            if batch_index + 1 == step_count or (batch_index + 1) % LOG_INTERVAL_STEPS == 0:
                self._log_loss()
            self._stop_if_terminated(sigterm, checkpoint)
            if time.monotonic() - last_save_time > CHECKPOINT_INTERVAL_SECONDS:
                self._save(checkpoint)
                last_save_time = time.monotonic()

    def _step(self, indices: np.ndarray) -> Tensor:
        step, recipe = self.state.step, self.recipe
        rng = np.random.default_rng([recipe.seed, 1, step])
        torch.manual_seed(int(rng.integers(2**31)) + self.context.rank)
        multiplier = _compute_lr_multiplier((step + 0.5) / self.total_steps, recipe.warmup)

        loss = self._backpropagate(indices, rng)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = recipe.learning_rate * multiplier
            self.precision.scaler.step(optimizer)
        self.precision.scaler.update()
        self.network.zero_grad()
        self.state.step += 1
        return loss

    def _stop_if_terminated(self, sigterm: threading.Event, checkpoint: Path) -> None:
        """Ranks receive SIGTERM at different times, so they agree on the step to stop at."""
        if self.context.reduce_any(sigterm.is_set()):
            self._save(checkpoint)
            self.context.wait_for_all_ranks()  # torchrun kills the rest soon after one rank exits
            self.context.log_main(
                f"Received SIGTERM. Saved step {self.state.step:,} of {self.total_steps:,} in "
                f"{checkpoint}. Continue with --resume or --auto-resume."
            )
            raise TerminatedError

    def _log_loss(self) -> None:
        loss = torch.stack(self._unlogged_losses).mean().item()
        self._check_finite(loss)
        self._unlogged_losses.clear()
        self.state.log.append({"step": self.state.step, "loss": loss})

    def _validate(self, epoch: int, progress: Progress) -> None:
        state = self.state
        score = self.context.broadcast_scalar(self._compute_validation_score())
        self._check_finite(score)
        losses = [entry["loss"] for entry in state.log if "loss" in entry]
        loss = f"loss {losses[-1]:.4f}, " if losses else ""
        title = f"{self.epoch_title} {epoch} of {self.recipe.epochs}"
        progress.print_line(f"{title}: {loss}validation {score:.2%}")
        state.log.append({"step": state.step, "epoch": epoch, "validation": score})
        if score >= state.best_score:
            state.best_epoch, state.best_score = epoch, score
            weights = self.network.state_dict()
            state.best_weights = {name: weights[name].to("cpu", copy=True) for name in weights}

    def _check_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise ClipserveError(
                f"Training became non-finite by step {self.state.step}, so no model was written. "
                "Try a lower --learning-rate or --precision fp32."
            )

    def _get_settings(self) -> dict[str, Any]:
        """Return the values that must equal a checkpoint's for the run to resume from it."""
        return self.recipe.model_dump(exclude={"micro_batch", "max_drawn"}) | {
            "precision": self.precision.name,
            "examples": self.example_count,
            "architecture": [list(weight.shape) for weight in self.network.parameters()],
        }

    def _get_state_dict(self) -> dict[str, Any]:
        return {
            "settings": self._get_settings(),
            "record": vars(self.state),
            "unlogged_losses": self._unlogged_losses,
            "network": self.network.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "scaler": self.precision.scaler.state_dict(),
        }

    def _save(self, checkpoint: Path) -> None:
        if self.context.is_main_process:
            save_checkpoint(checkpoint, self._get_state_dict())

    def _restore(self, saved: dict[str, Any]) -> None:
        settings = self._get_settings()
        saved["settings"].pop("confident_share", None)  # it only affects the final calibration
        changed = [name for name, value in saved["settings"].items() if settings.get(name) != value]
        if changed:
            raise ClipserveError(
                f"The checkpoint belongs to a run with other {', '.join(changed)}. Resume with "
                "the original options and data, or start again with --overwrite."
            )
        self.state = TrainingState(**saved["record"])
        self._unlogged_losses = [loss.to(self.context.device) for loss in saved["unlogged_losses"]]
        self.network.load_state_dict(saved["network"])
        for optimizer, optimizer_state in zip(self.optimizers, saved["optimizers"], strict=True):
            optimizer.load_state_dict(optimizer_state)
        self.precision.scaler.load_state_dict(saved["scaler"])


class Trainer(TrainingLoop):
    """Trains the image and text towers with the contrastive objective."""

    network: Clip

    def __init__(
        self,
        network: Clip,
        tokenizer: Tokenizer,
        source: BatchSource,
        recipe: Recipe,
        precision: Precision,
        context: DistributedContext,
        base_fingerprint: str | None = None,
        output_settings: dict[str, Any] | None = None,
    ) -> None:
        """`base_fingerprint` identifies the model being fine-tuned, if any.

        `output_settings` affect only the saved model, but must also equal a checkpoint's.
        """
        super().__init__(network, len(source), recipe, precision, context)
        self.tokenizer, self.source = tokenizer, source
        self._base_fingerprint, self._output_settings = base_fingerprint, output_settings or {}
        # A frozen text tower has no weights: it looks up token ids on the CPU.
        self._token_device = next(network.text_tower.parameters(), torch.empty(0)).device

    def _sample_epoch(self, rng: np.random.Generator) -> np.ndarray:
        return self.source.sample_epoch(rng)

    def _backpropagate(self, indices: np.ndarray, rng: np.random.Generator) -> Tensor:
        batch = self.source.load_batch(indices, self.context.get_shard_slice(len(indices)), rng)
        token_ids = to_device(self.tokenizer(batch.captions).ids, self._token_device)
        return backpropagate(
            self.parallel_network, batch, token_ids, self.recipe, self.precision, self.context
        )

    def _prefetch(self, indices: np.ndarray) -> None:
        self.source.prefetch(indices[self.context.get_shard_slice(len(indices))])

    def _step(self, indices: np.ndarray) -> Tensor:
        loss = super()._step(indices)
        self.network.logit_scale.data.clamp_(0, MAX_LOGIT_SCALE)
        return loss

    def _compute_validation_score(self) -> float:
        data = self.source.validation_set
        similarities = compute_similarities(self.network, self.tokenizer, data, self.precision)
        if not np.isfinite(similarities.values).all():
            return math.nan
        return (compute_mean_recall if data.balance_classes else compute_accuracy)(similarities)

    def _get_settings(self) -> dict[str, Any]:
        return super()._get_settings() | {
            "data": self.source.description,
            "labels": list(self.source.labels),
            "captions": self.tokenizer.definition,
            "base_model": self._base_fingerprint,
            **self._output_settings,
        }

    def _get_state_dict(self) -> dict[str, Any]:
        miner = self.source.miner
        return super()._get_state_dict() | ({"mined_losses": miner.losses} if miner else {})

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        if self.source.miner and "mined_losses" in saved:  # format 1 has none
            self.source.miner.losses.copy_(saved["mined_losses"])


def _compute_lr_multiplier(progress: float, warmup: float) -> float:
    """Rise linearly to 1 at the fraction `warmup` of the run, then decay linearly to 0."""
    return progress / warmup if progress < warmup else (1 - progress) / (1 - warmup)
