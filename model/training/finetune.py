"""Linear-probe fine-tuning: the towers stay frozen, and a linear head on each is trained.

The towers run once per image and caption, in the engine that serves them. The trainer then sees
a network that consists only of the heads.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model.artifact.loading import ModelArtifact
from model.engines import EngineName
from model.engines.factory import create_engine
from model.network.clip import MAX_LOGIT_SCALE, Clip, load_network
from model.runtime import Model
from model.training.custom.dataset import ImageDataset
from model.training.distributed import DistributedContext
from model.utils.batches import BATCH_SIZE, batched, encode_in_batches
from model.utils.device_transfers import to_device
from model.utils.numerics import Vectors
from model.utils.progress import Progress


def load_frozen_model(base_model: ModelArtifact, context: DistributedContext) -> Model:
    """Load `base_model` without CUDA graphs, whose capture NCCL's watchdog could invalidate."""
    device = str(context.device)
    engine_name: EngineName = "auto" if device == "cpu" else "torch"
    return Model(
        base_model, create_engine(base_model, engine_name, device, torch.get_num_threads())
    )


def compute_image_features(
    model: Model, dataset: ImageDataset, context: DistributedContext
) -> Vectors:
    """Return each image's embedding, or zeros if it is undecodable. Each rank encodes a shard."""
    rows = np.arange(len(dataset))[context.get_shard_slice(len(dataset))]
    batches = []
    with Progress("Encoding images", len(rows), silent=not context.is_main_process) as progress:
        for pixels, is_readable in dataset.iter_batches(rows, BATCH_SIZE):
            batches.append(model.encode_images(pixels) * is_readable[:, None])
            progress.advance(len(pixels))
    local_features = torch.from_numpy(np.concatenate(batches)).to(context.device)
    return context.gather_rows(local_features, len(dataset)).cpu().numpy()


class CachedTextTower(nn.Module):
    """Maps token ids to the frozen model's embeddings, both on the CPU, encoding each text once."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        self._cache: dict[bytes, Vectors] = {}

    def forward(self, token_ids: Tensor) -> Tensor:
        rows = token_ids.cpu().numpy()
        keys = [row[row != self._model.config.tokenization.pad_id].tobytes() for row in rows]
        if missing := [index for index, key in enumerate(keys) if key not in self._cache]:
            vectors = encode_in_batches(
                lambda batch: self._model.engine.encode_tokens(rows[batch]), missing
            )
            self._cache.update(zip((keys[index] for index in missing), vectors, strict=True))
        return torch.from_numpy(np.stack([self._cache[key] for key in keys]))


class ResidualHead(nn.Module):
    """A residual linear layer, so that weight decay regularizes towards the base model."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.change = nn.Parameter(torch.zeros(dim, dim))  # the name is a checkpoint key

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors + vectors @ self.change.T


class FrozenTowerHeads(Clip):
    """Replaces `model` in the trainer, and takes image features instead of pixels."""

    def __init__(self, model: Model, captions: Iterable[str] = ()) -> None:
        """On a GPU, `captions` are encoded now, so that no training step waits for the engine."""
        nn.Module.__init__(self)  # Clip.__init__ would build towers
        self.frozen_model = model
        self.text_tower = CachedTextTower(model)
        self.image_head = ResidualHead(model.config.dim)
        self.text_head = ResidualHead(model.config.dim)
        scale = torch.tensor(model.config.calibration.scale)
        self.logit_scale = nn.Parameter(scale.log().clamp(0, MAX_LOGIT_SCALE))
        if model.engine.device != "cpu":
            for batch in batched(captions):
                self.text_tower(torch.from_numpy(model.artifact.tokenizer(batch).ids))

    def encode_image(self, pixels: Tensor) -> Tensor:
        return F.normalize(self.image_head(pixels).float(), dim=-1)

    def encode_text(self, ids: Tensor) -> Tensor:
        vectors = to_device(self.text_tower(ids), self.logit_scale.device)
        return F.normalize(self.text_head(vectors).float(), dim=-1)

    @torch.no_grad()
    def merge_into_base_model(self, base_model: ModelArtifact) -> Clip:
        """Return the complete network, composing these heads with any that `base_model` has."""
        network = load_network(base_model)
        identity = torch.eye(base_model.config.dim)
        for name in ("image_head", "text_head"):
            base_head, trained_head = network.get_submodule(name), self.get_submodule(name).cpu()
            merged_head = nn.Linear(len(identity), len(identity), bias=False)
            merged_head.weight.copy_(trained_head(base_head(identity)).T)
            network.set_submodule(name, merged_head)
        network.logit_scale.copy_(self.logit_scale)
        return network
