"""The exact gradient of one batch, however it is split over ranks and micro-batches.

Every image-text pair in a batch enters the loss, so micro-batch gradients do not sum to the
batch's. Instead the loss is computed over all embeddings, and each micro-batch's rows of its
gradient are backpropagated through the towers (gradient caching).
"""

import math
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from model.training.distributed import DistributedContext
from model.training.loss import LABEL_WEIGHT, compute_label_losses, compute_total_loss
from model.training.precision import Precision
from model.training.presets import Recipe
from model.training.source import Appearance, Batch
from model.utils.device_transfers import to_device


def backpropagate(
    network: nn.Module,
    batch: Batch,
    token_ids: Tensor,
    recipe: Recipe,
    precision: Precision,
    context: DistributedContext,
) -> Tensor:
    """Accumulate the batch's gradient in the parameters, and return its loss.

    `network(images, token_ids)` returns image embeddings, text embeddings and the logit scale.
    `token_ids` must already be on the text tower's device.
    """
    device, world_size = context.device, context.world_size
    local_size, caption_count = len(batch.images), len(token_ids)
    # Batch normalization needs two images per micro-batch, and every micro-batch needs a text.
    chunk_count = math.ceil(local_size / (recipe.micro_batch or local_size))
    chunk_count = max(1, min(chunk_count, local_size // 2))
    token_ids = token_ids.repeat(math.ceil(chunk_count * world_size / caption_count), 1)
    image_chunks = batch.images.tensor_split(chunk_count)
    token_chunks = token_ids[context.get_shard_slice(len(token_ids))].tensor_split(chunk_count)
    seed = int(torch.randint(2**31, ()))

    def encode_chunk(index: int) -> tuple[Tensor, ...]:
        torch.manual_seed(seed + index)  # the second pass must sample the same dropout masks
        with precision.autocast():
            return tuple(network(to_device(image_chunks[index], device), token_chunks[index]))

    def gather_image_rows(local_rows: Tensor) -> Tensor:
        return context.gather_rows(to_device(local_rows, device), local_size * world_size)

    with torch.set_grad_enabled(chunk_count == 1):
        outputs = [encode_chunk(index) for index in range(chunk_count)]
    image_vectors, text_vectors, scales = zip(*outputs, strict=True)
    images = gather_image_rows(torch.cat(image_vectors).detach()).requires_grad_()
    texts = context.gather_rows(torch.cat(text_vectors).detach(), len(token_ids)).requires_grad_()
    scale = scales[0].detach().requires_grad_()
    appearance = batch.appearance and Appearance(*map(gather_image_rows, batch.appearance))
    matches = gather_image_rows(batch.matches)
    loss = compute_total_loss(
        images, texts[:caption_count], scale, matches, appearance, recipe.fit_weight
    )
    if mining := batch.mining:
        label_losses = compute_label_losses(images, texts, scale, matches, mining.label_columns)
        mining.miner.record_losses(mining.rows, label_losses)
        loss = loss + LABEL_WEIGHT * label_losses.mean()
    *vector_gradients, scale_gradient = torch.autograd.grad(
        precision.scaler.scale(loss), (images, texts, scale)
    )

    # DDP averages over ranks, but the towers need the sum. Every rank already has the full
    # logit-scale gradient.
    image_gradients, text_gradients = (
        (world_size * gradient[context.get_shard_slice(len(gradient))]).tensor_split(chunk_count)
        for gradient in vector_gradients
    )
    for index in range(chunk_count):
        defer_sync = index < chunk_count - 1 and isinstance(network, DistributedDataParallel)
        with network.no_sync() if defer_sync else nullcontext():  # type: ignore[operator]
            torch.autograd.backward(
                outputs[0] if chunk_count == 1 else encode_chunk(index),
                (image_gradients[index], text_gradients[index], scale_gradient / chunk_count),
            )
    return loss.detach()
