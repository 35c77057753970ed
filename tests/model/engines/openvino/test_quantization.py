import numpy as np
import pytest
import torch
from torch import nn

from model.engines.openvino.quantization import quantize
from model.engines.openvino.runtime import CompiledGraph, has_bf16, is_x86, ov

pytestmark = [
    pytest.mark.skipif(not is_x86(), reason="int8 runs only on x86"),
    pytest.mark.filterwarnings("ignore:.*torch.jit.trace"),
]


def run_in_int8(network, batch, directory, vnni=False):
    """Return the minimum cosine to torch, the number of int8 layers, and the compiled graph."""
    with torch.no_grad():
        expected = network(batch).flatten(1)
        graph = ov.convert_model(network, example_input=batch, input=[-1, *batch.shape[1:]])
        graph = quantize(graph, vnni=vnni)
    ov.save_model(graph, directory / "tower.xml", compress_to_fp16=False)
    run = CompiledGraph(directory / "tower.xml", "int8", threads=1)
    cosines = torch.cosine_similarity(torch.tensor(run(batch.numpy())).flatten(1), expected)
    element_types = [node.get_output_element_type(0) for node in graph.get_ops()]
    return cosines.min(), element_types.count(ov.Type.i8), run


@pytest.mark.parametrize("vnni", [False, True] if has_bf16() else [False])
def test_outlier_channel_does_not_degrade_the_others(tmp_path, vnni):
    torch.manual_seed(0)
    layer, tokens = nn.Linear(128, 32, bias=False), torch.randn(3, 9, 128)
    tokens[..., 5], layer.weight.data[:, 5] = 60, 0  # plain rounding gives a cosine of 0.99
    cosine, int8_layer_count, _ = run_in_int8(layer, tokens, tmp_path, vnni)
    assert int8_layer_count == 1
    assert cosine > 0.998


def test_the_largest_products_do_not_overflow_without_vnni(tmp_path):
    layer = nn.Conv2d(16, 2, 1, bias=False)
    layer.weight.data.fill_(1)[0, ::2] = 0  # only the second channel sums two products at once
    cosine, _, _ = run_in_int8(nn.Sequential(nn.ReLU(), layer), torch.ones(1, 16, 4, 4), tmp_path)
    assert cosine > 0.9999


def test_output_is_accurate_at_any_magnitude_and_independent_of_the_batch(tmp_path):
    torch.manual_seed(0)
    first, second, third = (nn.Conv2d(16, 16, 3, 1, 1, bias=False) for _ in range(3))
    images = torch.randn(3, 16, 8, 8) * torch.tensor([1e-3, 1, 1e4])[:, None, None, None]
    cosine, int8_layer_count, run = run_in_int8(
        nn.Sequential(first, nn.ReLU(), second, third), images, tmp_path
    )
    assert int8_layer_count == 1  # the other two have negative inputs
    assert cosine > 0.9998
    assert np.array_equal(run(images.numpy())[:1], run(images[:1].numpy()))
    assert not run(np.zeros((1, 16, 8, 8), np.float32)).any()


def test_linear_layer_over_a_feature_map_has_int8_weights(tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.ReLU(), nn.Flatten(), nn.Linear(1024, 32), nn.Linear(32, 8))
    images = torch.randn(3, 16, 8, 8)
    cosine, int8_layer_count, run = run_in_int8(network, images, tmp_path)
    assert int8_layer_count == 1
    assert cosine > 0.9998
    assert run(images.numpy())[:1] == pytest.approx(run(images[:1].numpy()), abs=1e-5)


def test_token_embeddings_are_accurate_at_any_magnitude_and_with_outliers(tmp_path):
    torch.manual_seed(0)
    table = nn.Embedding(600, 64)
    table.weight.data[:, 5] = 30  # plain rounding gives a cosine of 0.9998
    table.weight.data *= torch.logspace(-3, 3, 600)[:, None]
    cosine, _, run = run_in_int8(table, torch.arange(600)[:, None], tmp_path)
    assert cosine > 0.99995
    assert run(np.array([[599]]))[0, 0] == pytest.approx(table.weight.data[599].numpy(), abs=200)
    assert (tmp_path / "tower.bin").stat().st_size < table.weight.nbytes / 2


def test_linear_layer_after_a_token_embedding_is_accurate(tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Embedding(100, 128), nn.LayerNorm(128), nn.Linear(128, 32))
    cosine, _, _ = run_in_int8(network, torch.randint(100, (3, 9)), tmp_path)
    assert cosine > 0.999
