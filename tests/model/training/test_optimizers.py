import pytest
import torch

from model.network.clip import Clip
from model.training.optimizers import Muon, build_optimizers, orthogonalize
from model.training.presets import Recipe
from tests.tiny import make_tiny_config

RECIPE = Recipe(epochs=1, batch_size=2, learning_rate=0.01, muon=True)


@pytest.mark.parametrize("shape", [(16, 48), (48, 16), (16, 4, 3, 3)])
def test_muon_steps_as_torch_optim_muon_does_on_the_flattened_weight(shape):
    torch.manual_seed(0)
    weight = torch.randn(shape)
    flat = weight.flatten(1).clone()
    start = flat.clone()
    muon = Muon([weight], RECIPE, torch.float32)
    # The step of torch.optim.Muon is half as large for the same rate.
    reference = torch.optim.Muon([flat], 0.02, 0.025, 0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        weight.grad = torch.randn(shape)
        flat.grad = weight.grad.flatten(1)
        muon.step()
        reference.step()
    assert (weight.flatten(1) - flat).norm() < 0.05 * (flat - start).norm()


def test_under_loss_scaling_muon_takes_the_same_steps_and_skips_an_overflow():
    torch.manual_seed(0)
    unscaled = torch.randn(8, 12)
    scaled = unscaled.clone().requires_grad_()
    unscaled_muon, scaled_muon = (
        Muon([weight], RECIPE, torch.float32) for weight in (unscaled, scaled)
    )
    scaler = torch.GradScaler("cpu")
    for overflows in (False, True, False, False):
        gradient = torch.randn(8, 12)
        if overflows:
            gradient[0, 0] = torch.inf
        else:
            unscaled.grad = gradient
            unscaled_muon.step()
        scaled.grad = scaler.scale(gradient)
        scaler.step(scaled_muon)
        scaler.update()
        torch.testing.assert_close(scaled.detach(), unscaled)


@pytest.mark.parametrize("muon", [False, True])
def test_every_weight_has_a_single_optimizer(muon):
    network = Clip(make_tiny_config())
    optimizers = build_optimizers(network, RECIPE.model_copy(update={"muon": muon}), "fp32")
    weight_ids = [
        id(w) for each in optimizers for group in each.param_groups for w in group["params"]
    ]
    assert sorted(weight_ids) == sorted(map(id, network.parameters()))
    assert len(optimizers) == 1 + muon


@pytest.mark.parametrize("rank", [1, 8, 64])
def test_the_gram_iteration_matches_the_direct_iteration_in_fp64(rank):
    torch.manual_seed(0)
    matrix = torch.randn(64, rank) @ torch.randn(rank, 576)
    expected = orthogonalize(matrix.double())
    assert (orthogonalize(matrix) - expected).norm() < 0.01 * expected.norm()
