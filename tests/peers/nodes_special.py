"""Random nodes for differential.py: quantised, sampling, attention and signal operators."""

import numpy as np
from node import Node, Rng, between, ints, pick, shape, values

BYTES = ["uint8", "int8"]


def codes(rng: Rng, dims: list[int], dtype: str) -> np.ndarray:
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, dims), dtype)


def scales(rng: Rng, dims: list[int]) -> np.ndarray:
    return np.asarray(rng.uniform(0.005, 0.05, dims), np.float32)


def quantisation(rng: Rng) -> Node:
    dims, dtype = shape(rng, 1, empty=False), pick(rng, [*BYTES, "int16", "uint16"])
    if rng.random() < 0.1:
        return Node("DynamicQuantizeLinear", 11, [values(rng, dims)], outputs=3)
    axis, block = between(rng, -len(dims), len(dims) - 1), pick(rng, [0, 0, 2, 16])
    each = list(dims) if block else pick(rng, [[], [dims[axis]]])
    if block:
        each[axis] = -(-dims[axis] // block)
    op, x = pick(
        rng, [("QuantizeLinear", values(rng, dims)), ("DequantizeLinear", codes(rng, dims, dtype))]
    )
    inputs = [x, scales(rng, each), codes(rng, each, dtype)]
    return Node(op, 21, inputs, {"axis": axis, "block_size": block}, rtol=0, atol=0)


def quantised_products(rng: Rng) -> Node:
    dtype, columns = pick(rng, BYTES), 2 * between(rng, 1, 9)
    attributes, bias = {}, []
    if rng.random() < 0.5:
        ops, depth = ["MatMulInteger", "QLinearMatMul"], pick(rng, [1, 7, 256, 700])
        a_dims = pick(rng, [[], [5], [2, 1, 3]]) + [depth]
        b_dims = pick(rng, [[], [4]]) + [depth, columns]
    else:
        ops, rank, group = ["ConvInteger", "QLinearConv"], between(rng, 1, 3), between(rng, 1, 2)
        depth = pick(rng, [1, 3, 40])
        a_dims = [between(rng, 1, 2), depth * group] + [between(rng, 5, 8) for _ in range(rank)]
        b_dims = [columns, depth] + [between(rng, 1, 3) for _ in range(rank)]
        attributes = {"group": group, "pads": rng.integers(0, 3, 2 * rank).tolist()}
        attributes |= {name: rng.integers(1, 3, rank).tolist() for name in ("strides", "dilations")}
        bias = [values(rng, [columns], "int32", most=5000)]
    a, b = codes(rng, a_dims, dtype), codes(rng, b_dims, dtype)
    a_zero, b_zero, y_zero = (codes(rng, [], dtype) for _ in range(3))
    if rng.random() < 0.5:
        return Node(ops[0], 10, [a, b, a_zero, b_zero], attributes)
    each = [] if ops[1] == "QLinearMatMul" and b.ndim > 2 else pick(rng, [[], [columns]])
    left, right = [a, scales(rng, []), a_zero], [b, scales(rng, each), np.full(each, b_zero)]
    return Node(
        ops[1], 10, [*left, *right, np.asarray(100 * scales(rng, [])), y_zero, *bias], attributes
    )


def sampling(rng: Rng) -> Node:
    op = pick(rng, ["GridSample", "GridSample", "RoiAlign", "MaxRoiPool", "NonMaxSuppression"])
    x = values(rng, [2, 3, between(rng, 2, 9), between(rng, 2, 9)])
    if op == "GridSample":
        attributes = {
            "mode": pick(rng, ["linear", "nearest", "cubic"]),
            "padding_mode": pick(rng, ["zeros", "border", "reflection"]),
            "align_corners": between(rng, 0, 1),
        }
        return Node(op, 20, [x, values(rng, [2, 4, 5, 2])], attributes, atol=1e-4)
    corners = rng.uniform(-2, 8, [2, 20, 2])
    boxes = np.concatenate([corners, corners + rng.uniform(0, 6, corners.shape)], 2).astype("f")
    if op == "MaxRoiPool":
        regions = np.insert(boxes[0], 0, rng.integers(0, 2, 20), axis=1)
        attributes = {
            "pooled_shape": [between(rng, 1, 4), 2],
            "spatial_scale": pick(rng, [1.0, 0.5]),
        }
        return Node(op, 16, [x, regions], attributes)
    if op == "NonMaxSuppression":
        limits = [ints([between(rng, 0, 12)]), rng.random(1, "f"), values(rng, [1])]
        inputs = [np.abs(boxes), values(rng, [2, 3, 20]), *limits[: between(rng, 1, 3)]]
        return Node(op, 11, inputs, {"center_point_box": between(rng, 0, 1)})
    attributes = {
        "mode": pick(rng, ["avg", "max"]),
        "coordinate_transformation_mode": pick(rng, ["half_pixel", "output_half_pixel"]),
        "output_height": between(rng, 1, 3),
        "output_width": between(rng, 1, 3),
        "sampling_ratio": between(rng, 0, 3),
        "spatial_scale": pick(rng, [1.0, 0.5]),
    }
    return Node(op, 16, [x, boxes[0], rng.integers(0, 2, 20)], attributes, atol=1e-4)


def attention(rng: Rng) -> Node:
    dtype = pick(rng, ["float32", "float32", "float64"])
    batch, heads, group, queries, keys, past = (between(rng, 1, 3) for _ in range(6))
    dims = [[batch, heads * group, queries, 4], [batch, heads, keys, 4], [batch, heads, keys, 6]]
    attributes = {"is_causal": between(rng, 0, 1)}
    if rng.random() < 0.5:
        dims = [[b, length, h * width] for b, h, length, width in dims]
        attributes |= {"q_num_heads": heads * group, "kv_num_heads": heads}
    mask = pick(rng, [[], [batch, 1], [batch, heads * group]]) + [queries, past + keys]
    dims += [mask, [batch, heads, past, 4], [batch, heads, past, 6]]
    return Node("Attention", 23, [values(rng, each, dtype) for each in dims], attributes, 3)


def fourier(rng: Rng) -> Node:
    parts, length = between(rng, 1, 2), pick(rng, [1, 2, 7, 12, 16, 45, 64])
    one_sided = between(rng, 0, 2 - parts)
    if rng.random() < 0.3:
        inputs = [values(rng, [2, 100, parts]), ints(between(rng, 1, 30)), values(rng, [length])]
        return Node("STFT", 17, inputs, {"onesided": one_sided}, atol=1e-3)
    x = values(rng, [2, between(rng, 1, 20), between(rng, 1, 20), parts])
    attributes = {"onesided": one_sided, "inverse": between(rng, 0, 1 - one_sided)}
    return Node(
        "DFT",
        20,
        [x, pick(rng, [None, ints(length)]), ints(pick(rng, [1, 2, -2]))],
        attributes,
        atol=1e-3,
    )


GENERATORS = [quantisation, quantised_products, sampling, attention, fourier]
