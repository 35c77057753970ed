"""AdamW, and Muon for the layers of a small network, which it trains in fewer steps."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from model.training.presets import Recipe

MOMENTUM = 0.9
MUON_STEP_SIZE = 0.4  # the RMS of an update, for a rate of 1; AdamW's is about 0.2
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # from Jordan and others, 2024
NEWTON_SCHULZ_STEPS = 5


class Muon(torch.optim.Optimizer):
    """An optimizer that steps along the orthogonal matrix nearest to the momentum.

    torch.optim.Muon rejects convolution weights and requires bf16, which most CPUs emulate.
    """

    # GradScaler then sets `grad_scale` and `found_inf` for each step. Otherwise it would read
    # `found_inf` itself, which makes the CPU wait for the GPU.
    _step_supports_amp_scaling = True

    def __init__(self, weights: Iterable[Tensor], recipe: Recipe, dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": recipe.learning_rate, "weight_decay": recipe.weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        grad_scale = getattr(self, "grad_scale", None)
        step_mask = 1 - getattr(self, "found_inf", 0)  # 0 after an fp16 overflow: nothing changes
        blend = step_mask * (1 - MOMENTUM)
        decay = 1 - step_mask * group["lr"] * group["weight_decay"]
        for weight in group["params"]:
            gradient = weight.grad
            if grad_scale is not None:
                gradient = (gradient / grad_scale).nan_to_num(0, 0, 0)
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            state["momentum"].lerp_(gradient, blend)
            nesterov = gradient.lerp(state["momentum"], MOMENTUM).flatten(1)
            update = step_mask * orthogonalize(nesterov.to(self._dtype)).view(weight.shape)
            weight.mul_(decay)
            weight.sub_(update, alpha=group["lr"] * MUON_STEP_SIZE * max(nesterov.shape) ** 0.5)


def orthogonalize(matrix: Tensor) -> Tensor:
    """Move the singular values of `matrix` close to 1 by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    # Squaring the condition number needs true fp32, which TF32 on a GPU is not.
    if matrix.is_cpu and matrix.dtype == torch.float32 and matrix.shape[1] > 2 * len(matrix):
        return _compute_whitening_matrix(matrix @ matrix.T) @ matrix
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


def _compute_whitening_matrix(gram: Tensor) -> Tensor:
    """Return the product of the Newton-Schulz factors, iterating on the small `gram` matrix alone.

    For a wide matrix this is two to three times as fast as updating the matrix in each step.
    """
    a, b, c = NEWTON_SCHULZ
    product = None
    for step in range(NEWTON_SCHULZ_STEPS):
        factor = gram.addmm(gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        if step < NEWTON_SCHULZ_STEPS - 1:
            gram = factor @ gram @ factor
    assert product is not None
    return product


def build_optimizers(
    network: nn.Module, recipe: Recipe, precision: str
) -> list[torch.optim.Optimizer]:
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    matrices = dict.fromkeys(layer.weight for layer in layers if recipe.muon)
    adam_weights = [w for w in network.parameters() if w.requires_grad and w not in matrices]
    groups = [  # biases, norms and the logit scale do not decay
        {"params": [w for w in adam_weights if w.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [w for w in adam_weights if w.ndim <= 1], "weight_decay": 0.0},
    ]
    adam = torch.optim.AdamW(groups, recipe.learning_rate, betas=(0.9, 0.98), fused=True)
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    return [adam, Muon(list(matrices), recipe, dtype)] if matrices else [adam]
