"""Random nodes for differential.py: ONNX's corrections, and what opsets 25 to 29 added."""

import numpy as np
from node import NUMBERS, SIGNED, Node, Rng, between, ints, pick, shape, values

WIDE = ["float32", "float32", "float64"]

# The elements and bytes of a block.
GGUF = {
    "q1_0": (128, 18),
    "q2_0": (64, 18),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "tq1_0": (256, 54),
    "tq2_0": (256, 66),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "mxfp4": (32, 17),
    "nvfp4": (64, 36),
}


def masked_attention(rng: Rng) -> Node:
    batch, heads, queries, keys = (between(rng, 1, 4) for _ in range(4))
    inputs = [values(rng, [batch, heads, length, 4]) for length in (queries, keys, keys)]
    attributes = {
        "is_causal": between(rng, 0, 1),
        "softcap": pick(rng, [0.0, 1.5]),
    }
    opset = pick(rng, [24, 24, 25])
    if opset == 25:
        attributes["left_window_size"] = between(rng, -1, 2)
        attributes["right_window_size"] = -1 if attributes["is_causal"] else between(rng, -1, 2)
    mask = pick(rng, [None, values(rng, [queries, keys], "bool"), values(rng, [queries, keys])])
    counts = pick(rng, [None, rng.integers(0, keys + 1, batch)])
    return Node("Attention", opset, [*inputs, mask, None, None, counts], attributes)


def unpooling(rng: Rng) -> Node:
    rank = between(rng, 1, 3)
    x = values(rng, [2, 2, *rng.integers(1, 4, rank)])
    given = between(rng, 0, 1)
    dims = [2, 2, *(2 * side + given * between(rng, 0, 1) for side in x.shape[2:])]
    indices = rng.permutation(np.prod(dims))[: x.size].reshape(x.shape)
    attributes = {"kernel_shape": [2] * rank, "strides": [2] * rank}
    return Node("MaxUnpool", 22, [x, indices, ints(dims) if given else None], attributes)


def recent_elementwise(rng: Rng) -> Node:
    dims, dtype, whole = shape(rng), pick(rng, WIDE), pick(rng, SIGNED)
    a, b = values(rng, dims, dtype), values(rng, dims, dtype)
    shifted = [values(rng, dims, whole), values(rng, dims, whole, 70)]
    nodes = [
        Node("Mod", 28, [a, b]),
        Node("BitShift", 28, shifted, {"direction": pick(rng, ["LEFT", "RIGHT"])}),
        Node("SwiGLU", 28, [a, b], {"alpha": 0.7}),
        Node("GeGLU", 29, [a, b], {"approximate": pick(rng, ["none", "tanh"])}),
        Node(pick(rng, ["Log1p", "Expm1"]), 29, [a]),
    ]
    return pick(rng, nodes)


def recent_sums(rng: Rng) -> Node:
    x = values(rng, shape(rng, 1, empty=False), pick(rng, WIDE))
    axis = {"axis": between(rng, -x.ndim, x.ndim - 1)}
    nodes = [
        Node("LogCumSumExp", 29, [x * 30], axis),
        Node("LogSoftmax", 13, [x * 8], axis, atol=1e-30),
        Node("MeanVarianceNormalization", 29, [x], {"axes": [axis["axis"]], "epsilon": 0.1}),
    ]
    return pick(rng, nodes)


def scattered_means(rng: Rng) -> Node:
    dtype, rows, count = pick(rng, NUMBERS), between(rng, 1, 4), between(rng, 1, 8)
    op, width = pick(rng, [("ScatterElements", 3), ("ScatterND", 1)])
    indices = rng.integers(-rows, rows, [count, width]).astype(pick(rng, ["int32", "int64"]))
    inputs = [values(rng, [rows, 3], dtype), indices, values(rng, [count, 3], dtype)]
    return Node(op, 29, inputs, {"reduction": "mean"})


def gemm_of_any_rank(rng: Rng) -> Node:
    dtype, n = pick(rng, WIDE), pick(rng, [1, 3, 20])
    a = values(rng, shape(rng, 1), dtype)
    turn_a, turn_b = between(rng, 0, 1), between(rng, 0, 1)
    *rows, k = a.swapaxes(-1, -2).shape if turn_a and a.ndim > 1 else a.shape
    c = [pick(rng, [1, side]) for side in [*rows, n]][between(rng, 0, a.ndim) :]
    b = values(rng, [n, k] if turn_b else [k, n], dtype)
    attributes = {"transA": turn_a, "transB": turn_b}
    attributes |= pick(rng, [{}, {"alpha": 0.5, "beta": 2.0}])
    return Node("Gemm", 29, [a, b, pick(rng, [None, values(rng, c, dtype)])], attributes, atol=1e-4)


def grouped_product(rng: Rng) -> Node:
    dtype, turned = pick(rng, WIDE), between(rng, 0, 1)
    m, k, n, chosen = (pick(rng, [0, 1, 2, 3, 5, 19]) for _ in range(4))
    groups = between(rng, 1, 4)
    inputs = [
        values(rng, [m, k], dtype),
        values(rng, [groups, n, k] if turned else [groups, k, n], dtype),
        rng.integers(0, groups, [m, chosen]),
        pick(rng, [None, values(rng, [groups, n], dtype)]),
    ]
    return Node("GroupedMatMul", 29, inputs, {"transB": turned})


def causal_convolution(rng: Rng) -> Node:
    batch, channels, taps, dilation = (between(rng, 1, 3) for _ in range(4))
    inputs = [
        values(rng, [batch, channels, between(rng, 0, 6)]),
        values(rng, [channels, 1, taps]),
        pick(rng, [None, values(rng, [channels])]),
        pick(rng, [None, values(rng, [batch, channels, (taps - 1) * dilation])]),
    ]
    attributes = {"dilation": dilation, "activation": pick(rng, ["none", "silu"])}
    return Node("CausalConvWithState", 29, inputs, attributes, 2)


def linear_attention(rng: Rng) -> Node:
    batch, heads, group, d_k, d_v = (between(rng, 1, 3) for _ in range(5))
    q, v = pick(rng, [(heads * group, heads), (heads, heads * group)])
    tokens = [batch, between(rng, 0, 5)]
    rule = pick(rng, ["linear", "gated", "delta", "gated_delta"])
    inputs = [
        *(values(rng, [*tokens, width]) / 2 for width in (q * d_k, heads * d_k, v * d_v)),
        pick(rng, [None, values(rng, [batch, v, d_k, d_v])]),
        -abs(values(rng, [*tokens, pick(rng, [v, v * d_k])])) if "gated" in rule else None,
        values(rng, [*tokens, pick(rng, [1, v])]) / 2 if "delta" in rule else None,
    ]
    attributes = {"q_num_heads": q, "kv_num_heads": heads, "update_rule": rule}
    attributes |= {"v_num_heads": v if v > heads else 0, "scale": pick(rng, [0.0, 0.3])}
    return Node("LinearAttention", 29, inputs, attributes, between(rng, 2, 3))


def packing(rng: Rng) -> Node:
    dims, bits = shape(rng, 1, 3), between(rng, 1, 8)
    axis = between(rng, -len(dims), len(dims) - 1)
    radix, size = pick(rng, [(2**bits, 1), (3, 5), (5, 3), (7, 22)])
    attributes = {"bits": bits} if size == 1 else {"radix": radix, "group_size": size}
    attributes["axis"] = axis
    word, number = pick(rng, [("uint8", 2), ("uint32", 12)])
    if size > 1 or rng.random() < 0.5:
        codes = rng.integers(0, radix, dims).astype("uint8")
        return Node("Pack", 29, [codes], attributes | {"output_type": number})
    count, word_bits = dims[axis], np.iinfo(word).bits
    dims[axis] = -(-count * bits // word_bits)
    words = rng.integers(0, 2**word_bits, dims).astype(word)
    return Node("Unpack", 29, [words, ints(count)], attributes)


def gguf_blocks(rng: Rng) -> Node:
    name = pick(rng, list(GGUF))
    elements, size = GGUF[name]
    data = rng.integers(0, 256, 6 * size).astype("uint8")
    attributes = {"format": f"gguf:{name}", "shape": [3, 2 * elements]}
    return Node("DequantizePacked", 29, [data], attributes, rtol=0, atol=0)


GENERATORS = [
    masked_attention,
    unpooling,
    recent_elementwise,
    recent_sums,
    scattered_means,
    gemm_of_any_rank,
    grouped_product,
    causal_convolution,
    linear_attention,
    packing,
    gguf_blocks,
]
