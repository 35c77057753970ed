"""The digits preset's second stage: the line tower learns to match the finished digit prompts."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from model.artifact.config import ModelConfig
from model.images.line_normalization import HEIGHT, TIMESTEP_STRIDE
from model.network.line_tower import LineNetwork
from model.network.symbols import BLANK, BOX_EDGES, DIGITS, LOGIT_SCALE, SYMBOLS
from model.ocr.ctc import decode_greedy
from model.training.digits.chunks import Chunk, split_into_chunks
from model.training.digits.lines.dataset import LineBatch, LineDataset, augment
from model.training.digits.source import DigitSource
from model.training.distributed import DistributedContext
from model.training.loop import Trainer, TrainingLoop, TrainingState
from model.training.precision import Precision
from model.training.presets import Recipe

LINES_PER_EPOCH = 0.6  # lines per epoch, as a fraction of the MNIST training images
MIN_USES_PER_LINE = 3  # on average, since rendering a line costs as much as training on it
CENTRE_WEIGHT = 0.15
BOX_WEIGHT = 0.5


def add_line_tower(
    clip_trainer: Trainer, config: ModelConfig, recipe: Recipe, checkpoint: Path
) -> TrainingState:
    """Train a line tower for the network that `clip_trainer` has finished training."""
    assert isinstance(clip_trainer.source, DigitSource)
    assert config.line_tower
    recipe = recipe.model_copy(
        update={"epochs": clip_trainer.recipe.epochs, "seed": clip_trainer.recipe.seed}
    )
    ids = torch.from_numpy(clip_trainer.tokenizer(config.format_prompts(list(DIGITS), None)).ids)
    with torch.no_grad():
        prompts = clip_trainer.network.eval().encode_text(ids.to(clip_trainer.context.device))
    torch.manual_seed(recipe.seed)
    tower = LineNetwork(config.line_tower, config.dim)
    # A new Precision gives this stage a separate loss scale.
    precision = Precision(clip_trainer.precision.name, clip_trainer.context.device)
    trainer = LineTrainer(
        tower, prompts, clip_trainer.source, recipe, precision, clip_trainer.context
    )
    training_state = trainer.fit(checkpoint, resume=checkpoint.exists(), validate_first=False)
    clip_trainer.network.line_tower = tower.eval()
    return training_state


class LineTrainer(TrainingLoop):
    title = "Training the line tower"
    epoch_title = "Line tower epoch"

    def __init__(
        self,
        network: LineNetwork,
        prompts: Tensor,
        source: DigitSource,
        recipe: Recipe,
        precision: Precision,
        context: DistributedContext,
    ) -> None:
        training_mnist = source.get_mnist_subset(validation=False)
        validation_mnist = source.get_mnist_subset(validation=True)
        example_count = max(int(LINES_PER_EPOCH * len(training_mnist.digits)), recipe.batch_size)
        super().__init__(network, example_count, recipe, precision, context)
        self._prompts = prompts
        line_count = min(example_count * recipe.epochs // MIN_USES_PER_LINE, recipe.max_drawn)
        self._training_lines = LineDataset(
            split_into_chunks(training_mnist, f"lines {recipe.seed}", line_count), context
        )
        validation_count = min(line_count // 10 + 1, len(validation_mnist.digits) // 3 + 1)
        self._validation_lines = LineDataset(
            [Chunk(validation_mnist, "held-out lines", validation_count)], context
        )

    def _backpropagate(self, indices: np.ndarray, rng: np.random.Generator) -> Tensor:
        shard = self.context.get_shard_slice(len(indices))
        rows = self._training_lines.sample_rows(len(indices), rng)[shard]
        batch = augment(self._training_lines.load_batch(rows), rng)
        with self.precision.autocast():
            features = self.parallel_network(batch.images)
        loss = compute_line_loss(self._compute_logits(features), features[..., -BOX_EDGES:], batch)
        torch.autograd.backward(self.precision.scaler.scale(loss))
        return loss.detach()

    @torch.no_grad()
    def _compute_validation_score(self) -> float:
        self.network.eval()
        is_correct = []
        for group in self._validation_lines.rows_by_width.values():
            for rows in np.array_split(group, math.ceil(len(group) / self.batch_size)):
                with self.precision.autocast():
                    features = self.network(self._validation_lines.load_batch(rows).images)
                probabilities = self._compute_logits(features).softmax(-1).cpu().numpy()
                if not np.isfinite(probabilities).all():
                    return math.nan
                for row, line in zip(rows, probabilities, strict=True):
                    text = "".join(character.symbol for character in decode_greedy(line))
                    is_correct.append(text == self._validation_lines.texts[row])
        return float(np.mean(is_correct))

    def _compute_logits(self, timestep_features: Tensor) -> Tensor:
        dim = self._prompts.shape[1]
        similarities = [
            timestep_features[..., :dim] @ self._prompts.T,
            timestep_features[..., dim:-BOX_EDGES],
        ]
        return LOGIT_SCALE * torch.cat(similarities, -1)


def compute_line_loss(logits: Tensor, boxes: Tensor, batch: LineBatch) -> Tensor:
    """Return the CTC loss, plus terms for each character's centre timestep and each digit's box.

    `logits` and `boxes` are [lines, timesteps, any]. CTC alone converges more slowly, and may emit
    a digit at a timestep outside it.
    """
    line_count, timestep_count, _ = logits.shape
    log_probabilities, symbols = logits.log_softmax(-1), batch.symbols.clamp(min=0)
    ctc = F.ctc_loss(
        log_probabilities.transpose(0, 1),
        symbols,
        [timestep_count] * line_count,  # type: ignore[arg-type]
        batch.lengths,  # type: ignore[arg-type]
        blank=SYMBOLS.index(BLANK),
        reduction="sum",
        zero_infinity=True,
    )
    lines = torch.arange(line_count, device=logits.device)[:, None]
    has_box = batch.boxes[..., 2] > batch.boxes[..., 0]  # characters whose box is known
    centres = (timestep_count * batch.boxes[..., ::2].mean(-1)).long().clamp(0, timestep_count - 1)
    centre_loss = -(log_probabilities[lines, centres, symbols] * has_box).sum()

    is_digit, box_errors = has_box & (symbols < len(DIGITS)), []
    for offset in (-1, 0, 1):
        timesteps = (centres + offset).clamp(0, timestep_count - 1)
        x_offsets = (
            (timestep_count * batch.boxes[..., ::2] - timesteps[..., None] - 0.5)
            * TIMESTEP_STRIDE
            / HEIGHT
        )
        target_boxes = torch.stack([x_offsets, batch.boxes[..., 1::2] - 0.5], -1).flatten(-2)
        box_errors.append(((boxes[lines, timesteps] - target_boxes).abs().sum(-1) * is_digit).sum())
    box_error = torch.stack(box_errors).mean()
    total = ctc + CENTRE_WEIGHT * centre_loss + BOX_WEIGHT * box_error
    return total / max(sum(batch.lengths), 1)
