"""Draws of quantised operators. A layer in FLOAT32 is a hybrid one."""

from functools import partial

import files
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from drawing import Drawing, Draws, Tensor

BYTES = ("INT8", "UINT8")
SIGNED = ("INT8", "INT16")
NARROW = (*BYTES, "INT16")


def activation(d: Drawing) -> int:
    return d.pick(0, 0, 1, 2, 3)


def weights(d: Drawing, x: Tensor, shape: list[int], axis: int, depth: int) -> list[Tensor]:
    """The weights, the bias and the result of a layer. With float data it is a hybrid one."""
    unsigned = x.kind == "UINT8"
    kind = "UINT8" if unsigned else "INT8"
    w = d.tensor(shape, 1 / depth**0.5, kind, zero=d.between(100, 160) if unsigned else 0)
    d.fix(w, d.values(w, None if unsigned else -127))
    scales = [w.scale] * (1 if x.scale else shape[axis])
    if not unsigned and d.pick(True, True, False):
        scales = [d.about(w.scale) for _ in range(shape[axis])]
    d.quantise(w.index, scales, w.zero, axis)
    if not x.scale:
        return [w, d.fix(d.tensor([shape[axis]])), d.tensor()]
    wide = x.kind == "INT16"
    bias = d.tensor([shape[axis]], kind="INT64" if wide else "INT32")
    d.fix(bias, d.random.integers(-5000, 5000, bias.shape, bias.kind.lower()) * (99 if wide else 1))
    d.quantise(bias.index, [x.scale * scale for scale in scales], 0)
    return [w, bias, d.tensor(reach=6)]


def window(d: Drawing) -> dict[str, int]:
    steps = {"strideW": d.between(1, 3), "strideH": d.between(1, 3)}
    return {"padding": d.between(0, 1), "fusedActivationFunction": activation(d), **steps}


def image(d: Drawing, channels: int) -> Tensor:
    return d.given([d.between(1, 2), d.between(7, 12), d.between(7, 12), channels])


def convolution(d: Drawing, depthwise: bool) -> None:
    kernel = [d.between(1, 4), d.between(1, 4)]
    options = window(d) | {"dilationWFactor": d.pick(1, 1, 2), "dilationHFactor": d.pick(1, 1, 2)}
    channels, times = d.between(1, 19), d.pick(1, 1, 2, 3)
    if depthwise:
        x = image(d, channels)
        w, bias, y = weights(d, x, [1, *kernel, channels * times], 3, kernel[0] * kernel[1])
        settings = schema.DepthwiseConv2DOptionsT(depthMultiplier=times, **options)
        d.add("DEPTHWISE_CONV_2D", [x, w, bias], y, options=settings)
        return
    x = image(d, channels * times)
    shape = [d.between(1, 11) * times, *kernel, channels]
    w, bias, y = weights(d, x, shape, 0, int(np.prod(shape[1:])))
    d.add("CONV_2D", [x, w, bias], y, options=schema.Conv2DOptionsT(**options))


def transposed(d: Drawing) -> None:
    options = window(d)
    x = image(d, d.between(1, 9))
    shape = [d.between(1, 9), d.between(3, 4), d.between(3, 4), x.shape[3]]
    w, bias, y = weights(d, x, shape, 0, 4 * x.shape[3])
    strides = [options["strideH"], options["strideW"]]
    size = [
        x.shape[axis] * stride + (shape[axis] - stride) * options["padding"]
        for axis, stride in enumerate(strides, 1)
    ]
    inputs = [d.ints([x.shape[0], *size, shape[0]]), w, x, bias]
    d.add("TRANSPOSE_CONV", inputs, y, options=schema.TransposeConvOptionsT(**options))


def fully_connected(d: Drawing) -> None:
    x = d.given(d.shape(d.between(2, 3)))
    w, bias, y = weights(d, x, [d.between(1, 37), x.shape[-1]], 0, x.shape[-1])
    options = schema.FullyConnectedOptionsT(activation(d), 0, d.pick(True, False))
    options.asymmetricQuantizeInputs = d.pick(True, False)
    d.add("FULLY_CONNECTED", [x, w, d.pick(bias, bias, None)], y, options=options)


def sparse_fully_connected(d: Drawing) -> None:
    """The weights are stored as those blocks of 16 that are not zero."""
    x = d.given([9, 16 * d.between(1, 4)])
    w, bias, y = weights(d, x, [99, x.shape[1]], 0, x.shape[1])
    stored = d.random.random([99, x.shape[1] // 16]) < 0.7
    d.fix(w, d.values(w, -127).reshape(99, -1, 16)[stored])
    rows = files.compressed_level(stored)
    levels = [schema.DimensionMetadataT(0, 99), rows, schema.DimensionMetadataT(0, 16)]
    d.main.table.tensors[w.index].sparsity = schema.SparsityParametersT([0, 1, 2], [1], levels)
    d.add("FULLY_CONNECTED", [x, w, bias], y, options=schema.FullyConnectedOptionsT())


def ties(d: Drawing) -> None:
    """Biases that put every result next to a tie, where the last bit of a multiplier shows."""
    x = d.tensor([1, 1, 1, 1])
    d.feed(x, np.full(x.shape, x.zero, x.kind.lower()))
    y = d.tensor(zero=128 * (d.kind == "UINT8"))
    steps = d.random.integers(-128, 127, 99) + 0.5
    scale = d.about(y.scale / x.scale / 4e6)
    near = np.round(steps * y.scale / x.scale / scale) + d.random.integers(-9, 10, 99)
    kind = "INT64" if d.kind == "INT16" else "INT32"
    bias = d.fix(
        d.tensor([99], kind=kind, scale=x.scale * scale, zero=0), near.astype(kind.lower())
    )
    op, shape, options = d.pick(
        ("CONV_2D", [99, 1, 1, 1], schema.Conv2DOptionsT(0, 1, 1)),
        ("DEPTHWISE_CONV_2D", [1, 1, 1, 99], schema.DepthwiseConv2DOptionsT(0, 1, 1, 99)),
        ("TRANSPOSE_CONV", [99, 1, 1, 1], schema.TransposeConvOptionsT(0, 1, 1)),
        ("FULLY_CONNECTED", [99, 1], schema.FullyConnectedOptionsT()),
    )
    w = d.fix(d.tensor(shape, kind="UINT8" if d.kind == "UINT8" else "INT8", scale=scale, zero=0))
    inputs = [d.ints([1, 1, 1, 99]), w, x] if op == "TRANSPOSE_CONV" else [x, w]
    d.add(op, [*inputs, bias], y, options=options)


def hybrid_ties(d: Drawing) -> None:
    """Data next to the ties of its rounding, which the weights pass on. Some are declared uint8."""
    low, high = -d.about(3), d.about(3)
    low = d.pick(low, low, -high)
    asymmetric = d.pick(True, True, False)
    step = (high - low) / 255 if asymmetric else max(high, -low) / 127
    halves = d.random.integers(int(low / step), int(high / step), 30) + 0.5
    values = np.array([[low, high, *halves * step]], np.float32)
    w = d.tensor([32, 32], kind=d.pick("INT8", "UINT8"), scale=1, zero=0)
    inputs = [d.feed(d.tensor(values.shape), values), d.fix(w, -np.eye(32, dtype=np.int8)), None]
    options = schema.FullyConnectedOptionsT(asymmetricQuantizeInputs=asymmetric)
    d.add("FULLY_CONNECTED", inputs, d.tensor(), options=options)


def batch_matmul(d: Drawing) -> None:
    hybrid = d.kind == "FLOAT32"
    rows, depth, columns = (d.between(1, 21) for _ in range(3))
    flips = [d.pick(not hybrid, False), d.pick(True, False), d.pick(True, False)]
    a = d.given([1 if hybrid else 3, d.pick(1, 2), *([depth, rows] if flips[0] else [rows, depth])])
    shape = [d.pick(1, 2), *([columns, depth] if flips[1] else [depth, columns])]
    if hybrid:
        b = d.fix(d.tensor(shape[1:], 0.3, "INT8", zero=0))
    else:
        b = d.feed(d.tensor(shape, 0.3, d.pick(d.kind, "INT8"), zero=a.zero and None))
    d.add("BATCH_MATMUL", [a, b], d.tensor(reach=9), options=schema.BatchMatMulOptionsT(*flips))


def pool(d: Drawing, op: str) -> None:
    x = image(d, d.between(1, 19))
    size = {"filterWidth": d.between(1, 7), "filterHeight": d.between(1, 7)}
    d.add(op, [x], d.like(x), options=schema.Pool2DOptionsT(**window(d), **size))


def resize(d: Drawing, op: str, options: type) -> None:
    x = image(d, d.between(1, 5))
    mode = d.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})
    size = d.ints([d.between(1, 29), d.between(1, 29)])
    d.add(op, [x, size], d.like(x), options=options(**mode))


def pair(d: Drawing, second: str = "") -> list[Tensor]:
    shape = d.shape()
    narrower = [d.pick(size, 1) for size in shape][d.between(0, len(shape)) :]
    return [d.given(shape), d.given(d.pick(list(shape), narrower), d.about(4), second)]


def arithmetic(d: Drawing, op: str, options: type, reach: float) -> None:
    inputs = pair(d)[:: d.pick(1, -1)]
    if op == "DIV":
        divisors = d.inputs[f"t{inputs[1].index}"]
        divisors[divisors == inputs[1].zero] ^= 1
    d.add(op, inputs, d.tensor(reach=reach), options=options(activation(d)))


def shifted_sum(d: Drawing, op: str, options: type) -> None:
    shape = d.shape()
    scales = [2**-12, 2 ** d.between(-15, -12)][:: d.pick(1, -1)]
    inputs = [d.feed(d.tensor(shape, scale=scale)) for scale in scales]
    d.add(op, inputs, d.tensor(scale=2**-12), options=options(activation(d), d.pick(True, False)))


def binary(d: Drawing, op: str, reach: float = 4, result: str = "") -> None:
    second = "INT8" if op == "PRELU" and d.kind == "INT16" else ""
    d.add(op, pair(d, second), d.tensor(reach=reach, kind=result))


def extreme(d: Drawing, op: str) -> None:
    x = d.given(d.shape())
    d.add(op, [x, d.feed(d.like(x, x.shape[-1:]))], d.like(x))


def unary(d: Drawing, op: str, reach: float = 4, positive: bool = False) -> None:
    x = d.tensor((3, 171), d.about(3))
    d.feed(x, d.values(x, x.zero if positive else None))
    options = {
        "LEAKY_RELU": schema.LeakyReluOptionsT(d.about(0.2, 9) * d.pick(1, 1, -1)),
        "GELU": schema.GeluOptionsT(d.pick(True, False)),
    }
    d.add(op, [x], d.tensor(reach=reach), options=options.get(op))


def hard_swish(d: Drawing) -> None:
    """Scales whose quotient has another 16-bit fraction in float32 than in float64."""
    scales = d.random.uniform(0.02, 0.05, (2, 50000)).astype(np.float32)
    quotients = [scales[0] / scales[1], scales[0] / scales[1].astype(float)]
    narrow, wide = (np.floor(np.frexp(q.astype(float))[0] * 2**15 + 0.5) for q in quotients)
    x, y = (d.tensor([999], scale=float(scale)) for scale in scales[:, np.argmax(narrow != wide)])
    d.add("HARD_SWISH", [d.feed(x)], y)


def squash(d: Drawing, op: str, scale: float, zero: int) -> None:
    """The result has this scale and zero point in int8, and their like in the other types."""
    shape = d.shape()
    x = d.feed(d.tensor(shape, d.about(8, 4), scale=d.pick(None, None, 2 ** d.between(-13, -10))))
    kind = d.pick(d.kind, d.kind, "INT16") if op == "SOFTMAX" else d.kind
    if kind == "INT16":
        scale, zero = (2**-15, 0) if d.kind == kind else (2**-16, -32768)
    y = d.tensor(kind=kind, scale=scale, zero=zero + 128 * (kind == "UINT8"))
    options = {
        "SOFTMAX": schema.SoftmaxOptionsT(d.pick(1, d.about(1))),
        "L2_NORMALIZATION": schema.L2NormOptionsT(),
    }
    d.add(op, [x], y, options=options.get(op))


def reduction(d: Drawing, op: str, reach: float = 0) -> None:
    x = d.given(d.shape(), 1.5)
    rank = len(x.shape)
    axes = [d.between(-rank, rank - 1) for _ in range(d.between(1, 3))]
    if op == "REDUCE_PROD":
        x, axes = d.given([d.between(1, 3), 17, 2], 1.5), d.pick([0], [-1], [2, 0])
    y = d.tensor(reach=reach) if reach and d.pick(True, True, False) else d.like(x)
    d.add(op, [x, d.ints(axes)], y, options=schema.ReducerOptionsT(d.pick(True, False)))


def concatenation(d: Drawing) -> None:
    x = d.given(d.shape())
    other = (lambda: d.tensor(x.shape)) if d.kind == "UINT8" else (lambda: d.like(x, x.shape))
    options = schema.ConcatenationOptionsT(d.between(0, len(x.shape) - 1))
    d.add("CONCATENATION", [x, d.feed(other())], d.pick(other(), d.like(x)), options=options)


def pad(d: Drawing) -> None:
    x = d.given(d.shape())
    d.add("PAD", [x, d.ints(d.random.integers(0, 3, (len(x.shape), 2)))], d.like(x))


def convert(d: Drawing) -> None:
    x = d.given(d.shape())
    d.add("DEQUANTIZE", [x], d.tensor(kind="FLOAT32"))
    d.add("QUANTIZE", [d.given(x.shape, kind="FLOAT32")], d.tensor(reach=9))
    d.add("QUANTIZE", [x], d.tensor(kind=d.pick(*(SIGNED if d.kind == "INT16" else BYTES))))
    if d.kind == "INT16":
        wide = d.tensor(x.shape, kind="INT32", scale=x.scale / 9, zero=0)
        d.add("QUANTIZE", [x], wide)
        d.add(
            "QUANTIZE",
            [d.feed(d.tensor(x.shape, zero=d.between(-999, 999)))],
            d.tensor(kind="INT8"),
        )
        d.add("QUANTIZE", [wide], d.tensor(kind=d.pick(*SIGNED)))


COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
LAYERS: Draws = {
    "CONV_2D": (partial(convolution, depthwise=False), NARROW),
    "DEPTHWISE_CONV_2D": (partial(convolution, depthwise=True), NARROW),
    "TRANSPOSE_CONV": (transposed, NARROW),
    "FULLY_CONNECTED": (fully_connected, NARROW),
    "BATCH_MATMUL": (batch_matmul, SIGNED),
}
DRAWS: Draws = {
    **{name: (draw, (*kinds, "FLOAT32")) for name, (draw, kinds) in LAYERS.items()},
    "ties": (ties, NARROW),
    "sparse FULLY_CONNECTED": (sparse_fully_connected, ("INT8",)),
    "hybrid ties": (hybrid_ties, ("FLOAT32",)),
    "rounded HARD_SWISH": (hard_swish, BYTES),
    **{op: (partial(pool, op=op), NARROW) for op in ["AVERAGE_POOL_2D", "MAX_POOL_2D"]},
    **{
        op: (partial(resize, op=op, options=options), NARROW)
        for op, options in [
            ("RESIZE_BILINEAR", schema.ResizeBilinearOptionsT),
            ("RESIZE_NEAREST_NEIGHBOR", schema.ResizeNearestNeighborOptionsT),
        ]
    },
    **{
        op: (partial(arithmetic, op=op, options=options, reach=reach), NARROW)
        for op, options, reach in [
            ("ADD", schema.AddOptionsT, 9),
            ("SUB", schema.SubOptionsT, 9),
            ("MUL", schema.MulOptionsT, 20),
            ("DIV", schema.DivOptionsT, 9),
        ]
    },
    "shifted ADD": (partial(shifted_sum, op="ADD", options=schema.AddOptionsT), ("INT16",)),
    "shifted SUB": (partial(shifted_sum, op="SUB", options=schema.SubOptionsT), ("INT16",)),
    "SQUARED_DIFFERENCE": (partial(binary, op="SQUARED_DIFFERENCE", reach=90), ("INT8",)),
    "PRELU": (partial(binary, op="PRELU", reach=9), NARROW),
    **{op: (partial(binary, op=op, result="BOOL"), NARROW) for op in COMPARISONS},
    **{op: (partial(extreme, op=op), NARROW) for op in ["MAXIMUM", "MINIMUM"]},
    **{op: (partial(unary, op=op), NARROW) for op in ["RELU", "RELU6", "LEAKY_RELU"]},
    **{op: (partial(unary, op=op), BYTES) for op in ["RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH"]},
    **{op: (partial(unary, op=op), SIGNED) for op in ["ABS", "LOG"]},
    **{op: (partial(unary, op=op, positive=True), SIGNED) for op in ["SQRT", "RSQRT"]},
    "EXP": (partial(unary, op="EXP", reach=99), SIGNED),
    "GELU": (partial(unary, op="GELU"), BYTES),
    "ELU": (partial(unary, op="ELU"), ("INT8",)),
    **{
        op: (partial(squash, op=op, scale=scale, zero=zero), kinds)
        for op, scale, zero, kinds in [
            ("LOGISTIC", 1 / 256, -128, NARROW),
            ("TANH", 1 / 128, 0, NARROW),
            ("SOFTMAX", 1 / 256, -128, NARROW),
            ("LOG_SOFTMAX", 1 / 16, 127, BYTES),
            ("L2_NORMALIZATION", 1 / 128, 0, BYTES),
        ]
    },
    "MEAN": (partial(reduction, op="MEAN", reach=2), NARROW),
    "SUM": (partial(reduction, op="SUM", reach=30), NARROW),
    "REDUCE_PROD": (partial(reduction, op="REDUCE_PROD", reach=4), SIGNED),
    **{op: (partial(reduction, op=op), NARROW) for op in ["REDUCE_MAX", "REDUCE_MIN"]},
    "CONCATENATION": (concatenation, NARROW),
    "PAD": (pad, NARROW),
    "QUANTIZE": (convert, NARROW),
}
