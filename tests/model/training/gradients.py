"""One batch's gradient, from a reference or from the trainer."""

import torch
from torch.nn import functional as F

from model.network.clip import Clip
from model.training.loss import LABEL_WEIGHT, compute_label_losses, compute_total_loss
from model.training.mining import HardExampleMiner, MiningInfo
from model.training.precision import Precision
from model.training.presets import Recipe
from model.training.source import Appearance, Batch
from model.training.step import backpropagate
from tests.tiny import make_tiny_config

IMAGE_COUNT, CAPTION_COUNT = 12, 3


def create_test_batch():
    torch.manual_seed(0)
    network = Clip(make_tiny_config()).eval()  # frozen batch statistics
    appearance = Appearance(
        F.normalize(torch.rand(IMAGE_COUNT, 4), dim=1), torch.arange(IMAGE_COUNT) % CAPTION_COUNT
    )
    matches = appearance.classes[:, None] == torch.arange(CAPTION_COUNT)
    mining = MiningInfo(
        HardExampleMiner(IMAGE_COUNT, torch.device("cpu")),
        torch.arange(IMAGE_COUNT),
        torch.tensor([0, 2]),
    )
    batch = Batch(255 * torch.rand(IMAGE_COUNT, 16, 16, 3), [], matches, appearance, mining)
    return network, batch, torch.randint(1, 300, (CAPTION_COUNT, 5))


def get_gradients(network):
    return {name: weight.grad for name, weight in network.named_parameters()}


def compute_reference_gradients():
    network, batch, ids = create_test_batch()
    encoded = *network(batch.images, ids), batch.matches
    labels = LABEL_WEIGHT * compute_label_losses(*encoded, batch.mining.label_columns).mean()
    (compute_total_loss(*encoded, batch.appearance, fit_weight=1) + labels).backward()
    return get_gradients(network)


def compute_trainer_gradients(context, micro_batch):
    network, batch, ids = create_test_batch()
    shard = context.get_shard_slice(IMAGE_COUNT)
    appearance = Appearance(*(part[shard] for part in batch.appearance))
    batch = Batch(batch.images[shard], [], batch.matches[shard], appearance, batch.mining)
    recipe = Recipe(
        epochs=1, batch_size=IMAGE_COUNT, micro_batch=micro_batch, learning_rate=1, fit_weight=1
    )
    parallel = context.wrap_model(network)
    backpropagate(parallel, batch, ids, recipe, Precision("fp32", context.device), context)
    return get_gradients(network)
