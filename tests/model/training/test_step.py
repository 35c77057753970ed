import pytest
import torch

from model.training.distributed import DistributedContext
from model.training.precision import Precision
from model.training.presets import Recipe
from model.training.step import backpropagate
from tests.model.training.gradients import (
    compute_reference_gradients,
    compute_trainer_gradients,
    create_test_batch,
)

SINGLE_PROCESS = DistributedContext(torch.device("cpu"))


@pytest.mark.parametrize("micro_batch", [None, 5, 2])
def test_micro_batches_give_the_full_batch_gradient(micro_batch):
    actual = compute_trainer_gradients(SINGLE_PROCESS, micro_batch)
    torch.testing.assert_close(actual, compute_reference_gradients(), rtol=1e-3, atol=1e-5)


def test_both_passes_over_a_micro_batch_sample_the_same_dropout():
    network, batch, ids = create_test_batch()
    network.image_head, outputs = torch.nn.Dropout(0.5), []
    network.image_head.register_forward_hook(lambda _, __, output: outputs.append(output.detach()))
    recipe = Recipe(epochs=1, batch_size=12, micro_batch=6, learning_rate=1)
    backpropagate(
        network, batch, ids, recipe, Precision("fp32", SINGLE_PROCESS.device), SINGLE_PROCESS
    )
    torch.testing.assert_close(outputs[:2], outputs[2:])
    assert not torch.equal(outputs[0] == 0, outputs[1] == 0)
