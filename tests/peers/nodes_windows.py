"""Random nodes for differential.py: convolution, pooling, resizing, products and their kin."""

from typing import Any

import numpy as np
from node import FLOATS, Node, Rng, between, ints, pick, shape, some_axes, values

SAME = ["SAME_UPPER", "SAME_LOWER"]


def window(rng: Rng, dilated: bool = True) -> tuple[list[int], dict[str, Any]]:
    """An image's sizes, and the attributes of a window that fits it."""
    rank = pick(rng, [1, 2, 2, 2, 3])
    kernel = [between(rng, 1, 5 if rank < 3 else 3) for _ in range(rank)]
    attributes = {"kernel_shape": kernel, "strides": rng.integers(1, 4, rank).tolist()}
    dilations = [1] * rank
    if rng.random() < 0.25:
        attributes["auto_pad"] = pick(rng, [*SAME, "VALID"])
    else:
        attributes["pads"] = [between(rng, 0, size - 1) for size in kernel * 2]
        if dilated and rng.random() < 0.4:
            attributes["dilations"] = dilations = rng.integers(1, 4, rank).tolist()
    extents = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    return [extent + between(rng, 0, 24 // rank) for extent in extents], attributes


def conv(rng: Rng) -> Node:
    sizes, attributes = window(rng)
    dtype, group = pick(rng, FLOATS), pick(rng, [1, 1, 2, 3])
    if "auto_pad" in attributes:
        dtype = "float32"  # Only the reference runs float64, and it gets auto_pad wrong.
    channels, filters = between(rng, 1, 20), between(rng, 1, 40)
    form = pick(rng, ["any", "any", "depthwise", "large 3 x 3"])
    if form == "depthwise":
        group, channels, filters = between(rng, 2, 40), 1, pick(rng, [1, 1, 2])
    elif form == "large 3 x 3":
        group, channels, filters = 1, between(rng, 16, 90), between(rng, 16, 90)
        sizes = rng.integers(9, 45, 2).tolist()
        attributes = {"kernel_shape": [3, 3], "pads": rng.integers(0, 3, 4).tolist()}
    x = values(rng, [between(rng, 1, 3), group * channels, *sizes], dtype)
    w = values(rng, [group * filters, channels, *attributes["kernel_shape"]], dtype)
    w /= w[0].size ** 0.5
    bias = pick(rng, [None, values(rng, [group * filters], dtype)])
    return Node("Conv", pick(rng, [7, 11]), [x, w, bias], attributes | {"group": group}, atol=2e-5)


def conv_transpose(rng: Rng) -> Node:
    sizes, attributes = window(rng)
    kernel, strides = attributes["kernel_shape"], attributes["strides"]
    group, channels, filters = pick(rng, [1, 1, 2, 5]), between(rng, 1, 9), between(rng, 1, 20)
    if attributes.get("auto_pad") in SAME:
        # With a stride beyond the kernel, each peer pads the result in a way of its own.
        attributes["strides"] = np.minimum(strides, kernel).tolist()
    elif rng.random() < 0.4:
        attributes["output_padding"] = [between(rng, 0, stride - 1) for stride in strides]
    elif rng.random() < 0.4 and "dilations" not in attributes:
        full = (np.array(sizes) - 1) * strides + kernel
        attributes["output_shape"] = (full - rng.integers(0, kernel)).tolist()
        attributes.pop("pads", None)
    x = values(rng, [between(rng, 1, 2), group * channels, *sizes])
    w = values(rng, [group * channels, filters, *kernel]) / 4
    bias = pick(rng, [None, values(rng, [group * filters])])
    return Node("ConvTranspose", 11, [x, w, bias], attributes | {"group": group})


def pooling(rng: Rng) -> Node:
    op = pick(rng, ["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"])
    sizes, attributes = window(rng)
    dtype = pick(rng, [*FLOATS, "int8", "uint8"] if op == "MaxPool" else ["float32"])
    x = values(rng, [between(rng, 1, 2), pick(rng, [1, 3, 17, 70]), *sizes], dtype)
    if op == "LpPool":
        attributes["p"] = between(rng, 1, 3)
    if rng.random() < 0.1:
        return Node(f"Global{op}", 19, [x.astype("float32")], {"p": 3} if op == "LpPool" else {})
    if attributes.get("auto_pad") in SAME:
        # ONNX Runtime would pad by a negative amount, where ONNX pads by none.
        attributes["strides"] = np.minimum(
            attributes["strides"], attributes["kernel_shape"]
        ).tolist()
    if "pads" in attributes:
        attributes["ceil_mode"] = between(rng, 0, 1)
    if op == "AveragePool":
        # Under ceil_mode, ONNX Runtime counts the padding before an axis for that after it.
        pads = attributes.get("pads", [])
        lopsided = attributes.get("ceil_mode") and pads[: len(sizes)] != pads[len(sizes) :]
        attributes["count_include_pad"] = 0 if lopsided else between(rng, 0, 1)
    if op == "MaxPool":
        attributes["storage_order"] = between(rng, 0, 1)
        x[x == 0] = 1  # ONNX Runtime finds no index for a maximum that is its type's least value.
    return Node(op, 19, [x], attributes, outputs=between(rng, 1, 2) if op == "MaxPool" else 1)


def resize(rng: Rng) -> Node:
    mode = pick(rng, ["nearest", "linear", "cubic"])
    rank = 2 if mode == "cubic" else pick(rng, [1, 2, 2, 2, 3])
    # Small, since the reference takes time in proportion to inputs times outputs.
    sides = rng.integers(4, {1: 20, 2: 8, 3: 5}[rank], rank).tolist()
    dims = [*pick(rng, [[1, 1], [1, 2], [2, 1]] if rank < 3 else [[1, 1]]), *sides]
    x = values(rng, dims, pick(rng, ["float32", "uint8"]) if mode == "nearest" else "float32")
    factors = [pick(rng, [0.5, 0.6, 0.75, 1.5, 1.7, 2, 2.5]) for _ in range(rank)]
    scales = np.array([1, 1, *factors], np.float32)
    if mode != "cubic" and rng.random() < 0.15:
        op, opset = pick(rng, [("Resize", 10), ("Upsample", 9)])
        return Node(
            op, opset, [x, scales if opset == 10 else np.maximum(scales, 1)], {"mode": mode}
        )
    transform = pick(
        rng,
        [
            "half_pixel",
            "half_pixel_symmetric",
            "pytorch_half_pixel",
            "align_corners",
            "asymmetric",
            "tf_crop_and_resize",
        ],
    )
    attributes = {"mode": mode, "coordinate_transformation_mode": transform}
    roi = None
    if transform == "tf_crop_and_resize":
        starts, ends = rng.uniform(-0.2, 0.4, rank), rng.uniform(0.6, 1.2, rank)
        roi = np.array([0, 0, *starts, 1, 1, *ends], np.float32)
        attributes["extrapolation_value"] = 9.0
    if mode == "nearest":
        attributes["nearest_mode"] = pick(
            rng, ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        )
    else:
        attributes |= {"antialias": between(rng, 0, 1), "exclude_outside": between(rng, 0, 1)}
        attributes["cubic_coeff_a"] = pick(rng, [-0.75, -0.5])
    if rng.random() < 0.5:
        return Node("Resize", 19, [x, roi, scales], attributes)
    # For a length of 1 in this mode, the reference samples at -0.5 where ONNX says 0.
    least = 2 if transform == "pytorch_half_pixel" else 1
    sizes = ints(dims[:2] + rng.integers(least, 24 // rank, rank).tolist())
    if roi is None and rng.random() < 0.3:
        attributes["axes"] = list(range(2, 2 + rank))
        attributes["keep_aspect_ratio_policy"] = pick(rng, ["stretch", "not_larger", "not_smaller"])
        sizes = sizes[2:] + 4
    return Node("Resize", 19, [x, roi, None, sizes], attributes)


def matrix_products(rng: Rng) -> Node:
    m, k, n = (pick(rng, [1, 2, 7, 33, 70, 0]) for _ in range(3))
    if rng.random() < 0.5:
        dtype = pick(rng, [*FLOATS, "int32", "int64", "uint32"])
        a = pick(rng, [[k], [m, k], [3, m, k], [2, 1, m, k]])
        b = pick(rng, [[k], [k, n], [1, k, n], [3, k, n]])
        return Node("MatMul", 13, [values(rng, a, dtype), values(rng, b, dtype)])
    dtype, turn_a, turn_b = pick(rng, FLOATS), between(rng, 0, 1), between(rng, 0, 1)
    a, b = [k, m] if turn_a else [m, k], [n, k] if turn_b else [k, n]
    addend = values(rng, pick(rng, [[], [n], [1, n], [m, 1], [m, n]]), dtype)
    attributes = {"transA": turn_a, "transB": turn_b}
    attributes |= {"alpha": pick(rng, [1.0, 0.5]), "beta": pick(rng, [1.0, 1.0, 0.0, -2.0])}
    inputs = [values(rng, a, dtype), values(rng, b, dtype), pick(rng, [None, addend, addend])]
    return Node("Gemm", 13, inputs, attributes)


def normalisation(rng: Rng) -> Node:
    dims, dtype = shape(rng, 3, 4, empty=False), pick(rng, FLOATS)
    x, axis = values(rng, dims, dtype), some_axes(rng, len(dims))[0]
    scale, shift, mean = (values(rng, dims[1:2], dtype) for _ in range(3))
    last = [values(rng, dims[axis:], dtype) for _ in range(2)]
    along = pick(rng, ["Softmax", "LogSoftmax", "Hardmax"])
    wide = {"epsilon": 0.1}
    return pick(
        rng,
        [
            # The reference, which runs the other types, gives every opset the newest meaning.
            Node(along, pick(rng, [11, 13]) if dtype == "float32" else 13, [x], {"axis": axis}),
            Node(
                "BatchNormalization", pick(rng, [9, 15]), [x, scale, shift, mean, abs(scale)], wide
            ),
            Node("InstanceNormalization", 13, [x, scale, shift], wide),
            Node(
                "GroupNormalization",
                21,
                [x, scale, shift],
                wide | {"num_groups": pick(rng, [1, dims[1]])},
            ),
            Node("LayerNormalization", 17, [x, *last], wide | {"axis": axis}),
            Node("RMSNormalization", 23, [x, last[0]], wide | {"axis": axis}),
            Node("LpNormalization", 13, [x], {"axis": axis, "p": between(rng, 1, 2)}),
            Node(
                "LRN",
                13,
                [values(rng, [2, dims[1], 3, 4])],
                {"size": pick(rng, [1, 3, 5]), "alpha": 0.5, "beta": pick(rng, [0.75, 0.6])},
            ),
        ],
    )


def activations(rng: Rng) -> Node:
    dims, dtype = shape(rng), pick(rng, FLOATS)
    x = np.asarray(values(rng, dims, dtype) * 3)
    if rng.random() < 0.3:
        dtype = pick(rng, [dtype, "int32", "int64"])
        x, bounds = (
            values(rng, dims, dtype),
            [pick(rng, [None, values(rng, [], dtype)]) for _ in "ab"],
        )
        slope = values(rng, [pick(rng, [1, dim]) for dim in dims[1:]], dtype)
        return pick(rng, [Node("Clip", 13, [x, *bounds]), Node("PRelu", 16, [x, slope])])
    plain = [
        "Relu",
        "Sigmoid",
        "Tanh",
        "Exp",
        "Erf",
        "Gelu",
        "HardSwish",
        "Mish",
        "Softplus",
        "Softsign",
    ]
    sloped = ["LeakyRelu", "Elu", "Selu", "HardSigmoid", "ThresholdedRelu"]
    op, attributes = pick(
        rng,
        [(op, {}) for op in plain]
        + [(op, {"alpha": 0.375}) for op in sloped]
        + [("Gelu", {"approximate": "tanh"}), ("Shrink", {"bias": 0.25, "lambd": 1.5})],
    )
    return Node(op, 20, [x], attributes)


def recurrent(rng: Rng) -> Node:
    op, gates, functions = pick(rng, [("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction = pick(rng, ["forward", "reverse", "bidirectional"])
    ways, hidden = 1 + (direction == "bidirectional"), pick(rng, [1, 5, 19])
    steps, batch, width = between(rng, 1, 5), between(rng, 1, 4), between(rng, 1, 9)
    attributes = {"direction": direction, "hidden_size": hidden}
    if rng.random() < 0.3:
        attributes["clip"] = 0.7
    if rng.random() < 0.3:
        names = ["Tanh", "Sigmoid", "Softsign", "Relu"]
        attributes["activations"] = [pick(rng, names) for _ in range(ways * functions)]
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = between(rng, 0, 1)
    optional = [
        values(rng, [ways, 2 * gates * hidden]),
        rng.integers(1, steps + 1, batch).astype("int32"),
        values(rng, [ways, batch, hidden]),
    ]
    if op == "LSTM":
        optional += [values(rng, [ways, batch, hidden]), values(rng, [ways, 3 * hidden]) / 4]
    weights = [values(rng, [ways, gates * hidden, size]) / 4 for size in (width, hidden)]
    inputs = [
        values(rng, [steps, batch, width]),
        *weights,
        *(pick(rng, [None, x]) for x in optional),
    ]
    return Node(op, 14, inputs, attributes, outputs=2 + (op == "LSTM"))


GENERATORS = [
    conv,
    conv_transpose,
    pooling,
    resize,
    matrix_products,
    normalisation,
    activations,
    recurrent,
]
