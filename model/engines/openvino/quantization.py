"""Quantizes an exported tower's convolutions, linear layers and token embeddings to int8.

The quantization is dynamic: each image or token is scaled by its own maximum. That needs no
calibration data, clips no unusual input, and keeps an embedding independent of its batch.
"""

from collections import defaultdict
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from model.engines.openvino.runtime import ov

ops = ov.opset13

Node = Any  # OpenVINO's graphs, nodes and outputs have no usable annotations

# A few outlier channels of a transformer would use all of the int8 range. One Hadamard rotation of
# tokens and weights spreads them and preserves the product (QuaRot, Ashkboos and others, 2024).
ROTATION: NDArray[Any] = reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32)] * 6) / 8
ROTATION *= np.random.default_rng(0).choice([-1, 1], 64)  # or a constant offset maps to one channel
ROTATION_SIZE = len(ROTATION)
EPSILON = np.float32(1e-12)
EMBEDDING_BATCH_SIZE = 256  # rows, so that the temporary arrays stay in the CPU cache


def quantize(graph: Node, *, vnni: bool) -> Node:
    """With `vnni`, the result is correct only on a CPU that has those instructions."""
    graph = graph.clone()
    layers_by_input = defaultdict(list)  # query, key and value have the same input
    for node in graph.get_ordered_ops():
        if _is_linear_over_tokens(node):
            layers_by_input[node.input_value(0)].append(node)
        elif node.get_type_name() == "Convolution" and _is_never_negative(node.input_value(0)):
            _quantize_convolution(node)
        elif _is_linear_over_feature_map(node):  # limited by reading its weights, not by arithmetic
            weights = _quantize_weights(_get_weights(node), vnni=True)
            node.input(1).replace_source_output(weights.output(0))
        elif _is_token_embedding(node):
            _quantize_embedding(node)
    for layers in layers_by_input.values():
        _quantize_linears(layers, vnni)
    graph.validate_nodes_and_infer_types()
    return graph


def _is_linear(node: Node, input_rank: int) -> bool:
    return bool(
        node.get_type_name() == "MatMul"
        and node.input_value(1).get_node().get_type_name() == "Constant"
        and [len(port.get_partial_shape()) for port in node.inputs()] == [input_rank, 2]
        and node.get_attributes() == {"transpose_a": False, "transpose_b": True}
    )


def _is_linear_over_tokens(node: Node) -> bool:
    return _is_linear(node, input_rank=3) and node.get_input_shape(1)[1] % ROTATION_SIZE == 0


def _is_linear_over_feature_map(node: Node) -> bool:
    if not _is_linear(node, input_rank=2):
        return False
    flatten = node.input_value(0).get_node()
    return flatten.get_type_name() == "Reshape" and _is_never_negative(flatten.input_value(0))


def _is_token_embedding(node: Node) -> bool:
    """A multilingual model's embedding table is most of its weights."""
    return bool(
        node.get_type_name() == "Gather"
        and node.input_value(0).get_node().get_type_name() == "Constant"
        and node.get_input_element_type(0) == ov.Type.f32
        and [len(port.get_partial_shape()) for port in node.inputs()[:2]] == [2, 2]
        and node.get_output_partial_shape(0)[-1] == node.get_input_partial_shape(0)[1]
        and node.get_input_shape(0)[1] % ROTATION_SIZE == 0
    )


def _is_never_negative(output: Node) -> bool:
    node = output.get_node()
    if node.get_type_name() in ("Add", "MaxPool"):
        return all(map(_is_never_negative, node.input_values()))
    return bool(node.get_type_name() == "Relu")


def _quantize_convolution(layer: Node) -> None:
    features = layer.input_value(0)
    maxima = ops.maximum(ops.reduce_max(features, [1, 2, 3], keep_dims=True), EPSILON)
    quantized = _fake_quantize(ops.divide(features, maxima), min_value=0)
    weights = _quantize_weights(_get_weights(layer), vnni=False)
    product = ops.convolution(quantized, weights, **layer.get_attributes())
    layer.output(0).replace(ops.multiply(product, maxima).output(0))


def _quantize_linears(layers: list[Node], vnni: bool) -> None:
    tokens = _rotate_tokens(layers[0].input_value(0), layers[0].get_input_shape(1)[1])
    maxima = ops.maximum(ops.reduce_max(ops.abs(tokens), [-1], keep_dims=True), EPSILON)
    scaled = ops.divide(tokens, maxima)
    quantized = _fake_quantize(
        scaled if vnni else ops.transpose(scaled, [0, 2, 1]), min_value=-128 / 127
    )
    for layer in layers:
        weights = _rotate_rows(_get_weights(layer))
        if vnni:
            product = ops.matmul(quantized, _quantize_weights(weights, vnni), False, True)
        else:  # on AVX2, OpenVINO's int8 matmul is no faster than fp32, but its convolution is
            kernels = _quantize_weights(weights[..., None], vnni)
            product = ops.convolution(quantized, kernels, [1], [0], [0], [1])
            product = ops.transpose(product, [0, 2, 1])
        layer.output(0).replace(ops.multiply(product, maxima).output(0))


def _quantize_embedding(layer: Node) -> None:
    """Without the rotation, SigLIP 2's texts would have five times the total rounding error."""
    table, ids = layer.input_value(0).get_node().data, layer.input_value(1)
    int8_table, scales = np.empty(table.shape, np.int8), np.empty((len(table), 1), np.float32)
    for start in range(0, len(table), EMBEDDING_BATCH_SIZE):
        rows = slice(start, start + EMBEDDING_BATCH_SIZE)
        int8_table[rows], scales[rows] = _round_to_int8(_rotate_rows(table[rows]), vnni=True)
    tokens = ops.convert(ops.gather(ops.constant(int8_table), ids, 0), np.float32)
    tokens = ops.multiply(tokens, ops.gather(scales, ids, 0))
    layer.output(0).replace(_rotate_tokens(tokens, table.shape[1], inverse=True).output(0))


def _rotate_tokens(tokens: Node, width: int, inverse: bool = False) -> Node:
    blocks = ops.reshape(tokens, [0, -1, ROTATION_SIZE], special_zero=True)
    # Not `transpose_b=False`: with one constant in both layouts, OpenVINO gives wrong results.
    matrix = np.ascontiguousarray(ROTATION.T) if inverse else ROTATION
    blocks = ops.matmul(blocks, matrix, transpose_a=False, transpose_b=True)
    return ops.reshape(blocks, [0, -1, width], special_zero=True)


def _rotate_rows(weights: NDArray[Any]) -> NDArray[Any]:
    return np.reshape(weights.reshape(-1, ROTATION_SIZE) @ ROTATION.T, weights.shape)


def _get_weights(layer: Node) -> NDArray[np.float32]:
    return np.asarray(layer.input_value(1).get_node().data)


def _fake_quantize(values: Node, min_value: float) -> Node:
    """Round to 256 levels from `min_value` to 1. OpenVINO then stores the values as bytes."""
    value_range = np.float32(min_value), np.float32(1)
    return ops.fake_quantize(values, *value_range, *value_range, levels=256)


def _quantize_weights(weights: NDArray[Any], vnni: bool) -> Node:
    int8_weights, scales = _round_to_int8(weights, vnni)
    return ops.multiply(ops.convert(ops.constant(int8_weights), np.float32), scales)


def _round_to_int8(weights: NDArray[Any], vnni: bool) -> tuple[NDArray[np.int8], NDArray[Any]]:
    """Return the int8 weights, and a scale for each output channel."""
    input_axes = tuple(range(1, weights.ndim))
    maxima = np.abs(weights).max(input_axes, keepdims=True)
    if not vnni:  # AVX2 adds the products of two neighbouring channels in 16 bits
        pair_sums = weights[:, :-1:2] + weights[:, 1::2]
        maxima = np.maximum(maxima, np.abs(pair_sums).max(input_axes, keepdims=True, initial=0))
    scales = maxima.clip(min=EPSILON) / 127
    return np.round(weights / scales).astype(np.int8), scales
