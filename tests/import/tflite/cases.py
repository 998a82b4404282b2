"""Small recipes of one operation each, which between them use every operator and option."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np


@dataclass(frozen=True)
class Operand:
    """An input, or with `values` a constant. A result needs no shape: both engines infer it."""

    shape: tuple[int, ...] = ()
    type: str = "FLOAT32"
    values: tuple[float, ...] | None = None
    quant: str = ""
    positive: bool = False

    def text(self, name: str) -> str:
        dims = f"dim: {list(self.shape)}"
        text = f'operand {{ name: "{name}" type: {self.type} shape {{ {dims} }}'
        if self.values is not None:
            text += f' filler {{ tag: "explicit" arg: {[str(v) for v in self.values]} }}'
        return text + (f" quant {{ {self.quant} }}" if self.quant else "") + " }\n"


@dataclass(frozen=True)
class Case:
    op: str
    inputs: tuple[Operand, ...]
    options: str = ""
    result: Operand = Operand()
    results: int = 1

    def text(self, name: str) -> str:
        inputs = {f"{name}_x{i}": operand for i, operand in enumerate(self.inputs)}
        outputs = [f"{name}_y{i}" for i in range(self.results)]
        message = {"L2Normalize": "l2norm"}.get(self.op, self.op.lower())
        options = f" {message}_options {{ {self.options} }}" if self.options else ""
        options += " version: 2" if self.op == "BroadcastTo" else ""
        given = [key for key, operand in inputs.items() if operand.values is None]
        return (
            "".join(operand.text(key) for key, operand in inputs.items())
            + "".join(self.result.text(key) for key in outputs)
            + f'operation {{ type: "{self.op}" input: {list(inputs)} output: {outputs}'
            + f"{options} }}\n"
            + f"input: {given} output: {outputs}\n"
        )


def real(*shape: int) -> Operand:
    return Operand(shape)


def ints(values: object) -> Operand:
    array = np.array(values, np.int32)
    return Operand(array.shape, "INT32", tuple(array.ravel().tolist()))


def quantised(shape: tuple[int, ...], scale: float, zero: int, kind: str = "INT8") -> Operand:
    return Operand(shape, kind, quant=f"scale: {scale} zero_point: {zero}")


def per_channel(shape: tuple[int, ...], axis: int, scale: float, kind: str) -> Operand:
    count = shape[axis]
    values = tuple((i * 37) % 255 - 127 for i in range(int(np.prod(shape))))
    scales = [scale * (1 + i) for i in range(count)]
    quant = f"scale: {scales} zero_point: {[0] * count} quantized_dimension: {axis}"
    return Operand(shape, kind, values, quant)


X = real(2, 5)
IMAGE = real(1, 5, 6, 2)
CUBE = real(3, 4, 5)
WHOLE = Operand((2, 5), "INT32")
BOOL = Operand(type="BOOL")
Q = quantised((2, 5), 0.05, -3)
Q_IMAGE = quantised((1, 5, 6, 2), 0.05, -3)
Q_OUT = quantised((), 0.11, 7)
WINDOWS = [
    "padding: SAME stride_w: 2 stride_h: 3 activation: RELU6",
    "padding: VALID stride_w: 1 stride_h: 2",
    "padding: SAME stride_w: 1 stride_h: 1 activation: RELU_N1_TO_1",
]


def elementwise() -> Iterator[Case]:
    unary = "ReLU ReLU6 ReLUN1To1 ReLU0To1 Logistic Tanh ELU HardSwish Exp Square Neg Abs Floor"
    for op in [*unary.split(), "Ceil", "Round", "Sin", "Cos", "Gelu", "LogSoftmax", "LeakyRelu"]:
        yield Case(op, (X,))
    positive = replace(X, positive=True)
    for op in ["Log", "Sqrt", "Rsqrt"]:
        yield Case(op, (positive,))
    yield Case("Pow", (positive, real(5)))
    yield Case("Gelu", (X,), "approximate: true")
    yield Case("Softmax", (X,), "beta: 0.7")
    yield Case("L2Normalize", (X,), "activation: NONE")
    yield Case("AddN", (X, X, X))
    yield Case("SelectV2", (Operand((2, 1), "BOOL"), X, real(5)))
    yield Case("Cast", (X,), result=Operand(type="INT32"))
    yield Case("Cast", (WHOLE,), result=BOOL)
    for op in ["Add", "Sub", "Mul", "Div"]:
        yield Case(op, (real(2, 1), X), "activation: RELU_N1_TO_1")
        yield Case(op, (WHOLE, ints([3, -2, 5, 1, -7])), "activation: RELU", WHOLE)
    for op in ["Maximum", "Minimum", "SquaredDifference", "PRelu"]:
        yield Case(op, (X, real(5)))
    for op in ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"]:
        yield Case(op, (WHOLE, WHOLE), result=BOOL)


def layers() -> Iterator[Case]:
    for window in WINDOWS:
        dilated = window + " dilation_w_factor: 2 dilation_h_factor: 1"
        yield Case("Conv2D", (IMAGE, real(3, 2, 3, 2), real(3)), dilated)
        yield Case("Conv2D", (IMAGE, real(4, 3, 2, 1), real(4)), window)
        doubled = dilated + " depth_multiplier: 2"
        yield Case("DepthwiseConv2D", (IMAGE, real(1, 2, 3, 4), real(4)), doubled)
        for op in ["AveragePool2D", "MaxPool2D"]:
            yield Case(op, (IMAGE,), window + " filter_width: 3 filter_height: 2")
    for size, window in [((15, 12), 0), ((13, 11), 0), ((11, 8), 1), ((12, 8), 1), ((5, 6), 2)]:
        inputs = (ints([1, *size, 3]), real(3, 3, 3, 2), IMAGE, real(3))
        yield Case("TransposeConv", inputs, WINDOWS[window])
    for options in ["keep_num_dims: true", "activation: RELU"]:
        yield Case("FullyConnected", (CUBE, real(2, 5), real(2)), options)
    for x, y in product([True, False], repeat=2):
        inputs = (real(2, 3, 4) if x else real(2, 4, 3), real(5, 3) if y else real(3, 5))
        yield Case("BatchMatMul", inputs, f"adj_x: {x} adj_y: {y}")
    yield Case("LocalResponseNormalization", (real(1, 2, 2, 7),), "radius: 2 alpha: 0.3 bias: 2")
    yield Case("LocalResponseNormalization", (IMAGE,))
    modes = ["half_pixel_centers: true", "align_corners: true", "align_corners: false"]
    for size, mode in product([[7, 3], [1, 12], [9, 11]], modes):
        yield Case("ResizeBilinear", (IMAGE, ints(size)), mode)
        yield Case("ResizeNearestNeighbor", (IMAGE, ints(size)), mode)
    yield Case("DepthToSpace", (real(1, 2, 1, 8),), "block_size: 2")
    yield Case("SpaceToDepth", (real(1, 4, 2, 2),), "block_size: 2")
    reductions = ["Mean", "Sum", "ReduceMax", "ReduceMin", "ReduceProd"]
    for op, (axes, keep) in product(reductions, [([0, -1, 2], True), (1, False), ([], False)]):
        yield Case(op, (CUBE, ints(axes)), f"keep_dims: {keep}")
    yield Case("ArgMax", (CUBE, ints(-2)), result=Operand(type="INT64"))


def moves() -> Iterator[Case]:
    yield Case("Reshape", (X,), "new_shape: [-1, 2]")
    yield Case("Reshape", (X, ints([5, 1, 2])))
    yield Case("Squeeze", (real(1, 2, 1, 1),), "squeeze_dim: [0, -1]")
    yield Case("Squeeze", (real(1, 2, 1),))
    yield Case("ExpandDims", (X, ints(-1)))
    yield Case("Shape", (CUBE,), result=Operand(type="INT32"))
    yield Case("Transpose", (CUBE, ints([2, 0, 1])))
    yield Case("Tile", (X, ints([2, 3])))
    yield Case("BroadcastTo", (real(2, 1), ints([3, 2, 4])))
    yield Case("Gather", (CUBE, ints([[3, 0], [1, 1]])), "axis: -2")
    yield Case("Concatenation", (X, real(2, 1)), "axis: -1")
    yield Case("Pack", (X, X), "values_count: 2 axis: -1")
    yield Case("Unpack", (X,), "num: 2 axis: 0", results=2)
    yield Case("Split", (ints(1), CUBE), "num_splits: 2", results=2)
    yield Case("SplitV", (X, ints([1, -1, 2]), ints(-1)), "num_splits: 3", results=3)
    yield Case("Slice", (CUBE, ints([1, 0, 2]), ints([2, -1, 1])))
    pads = ints([[1, 0], [2, 3]])
    yield Case("Pad", (X, pads))
    yield Case("PadV2", (X, pads, real()))
    for mode in ["SYMMETRIC", "REFLECT"]:
        yield Case("MirrorPad", (X, pads), f"mode: {mode}")
    for bounds, masks in [
        ([[1, 0, -1], [2, 0, -5], [1, 1, -2]], "shrink_axis_mask: 1 new_axis_mask: 2"),
        ([[0, 1], [0, 4], [1, 2]], "ellipsis_mask: 1"),
        ([[1, 1, 1], [2, 2, 2], [-1, 1, -2]], "begin_mask: 3 end_mask: 5"),
        ([[-1], [0], [1]], "shrink_axis_mask: 1"),
        ([[1, 1, 2], [1, 2, 2], [1, 1, 1]], "offset: true"),
        ([[-9, 9, -9], [9, -9, -9], [1, -1, -1]], ""),
        (
            [[0, 0, 1], [1, 1, 2], [1, 1, 1]],
            "new_axis_mask: 1 ellipsis_mask: 2 shrink_axis_mask: 4",
        ),
    ]:
        yield Case("StridedSlice", (CUBE, *map(ints, bounds)), masks)


def integer_layers() -> Iterator[Case]:
    bias = per_channel((4,), 0, 0.05 * 0.001, "INT32")
    filters = per_channel((4, 3, 3, 2), 0, 0.001, "INT8")
    for window in WINDOWS:
        yield Case("Conv2D", (Q_IMAGE, filters, bias), window, Q_OUT)
        inputs = (Q_IMAGE, per_channel((1, 2, 3, 4), 3, 0.001, "INT8"), bias)
        yield Case("DepthwiseConv2D", inputs, window + " depth_multiplier: 2", Q_OUT)
        for op in ["AveragePool2D", "MaxPool2D"]:
            yield Case(op, (Q_IMAGE,), window + " filter_width: 2 filter_height: 2", Q_IMAGE)
    yield Case("TransposeConv", (ints([1, 11, 8, 4]), filters, Q_IMAGE, bias), WINDOWS[1], Q_OUT)
    yield Case("FullyConnected", (Q, per_channel((4, 5), 0, 0.001, "INT8"), bias), "", Q_OUT)
    yield Case("BatchMatMul", (Q, quantised((5, 3), 0.004, 2)), result=Q_OUT)
    for op in ["ResizeBilinear", "ResizeNearestNeighbor"]:
        yield Case(op, (Q_IMAGE, ints([7, 4])), result=Q_IMAGE)
    for op in ["Mean", "Sum"]:
        yield Case(op, (Q_IMAGE, ints([1, 2])), result=Q_OUT)
    yield Case("ReduceMax", (Q, ints(1)), result=Q)


def integer_elementwise() -> Iterator[Case]:
    other = quantised((5,), 0.02, 9)
    for op in ["Add", "Sub", "Mul"]:
        yield Case(op, (Q, other), "activation: RELU", Q_OUT)
        unsigned = quantised((2, 5), 0.05, 120, "UINT8")
        yield Case(op, (unsigned, unsigned), result=quantised((), 0.13, 99, "UINT8"))
    for op in ["ReLU", "ReLU6", "LeakyRelu", "HardSwish", "Abs", "Gelu", "Exp", "ELU"]:
        yield Case(op, (Q,), result=Q_OUT)
    for op in ["SquaredDifference", "PRelu"]:
        yield Case(op, (Q, other), result=Q_OUT)
    yield Case("Logistic", (Q,), result=quantised((), 1 / 256, -128))
    yield Case("Softmax", (Q,), "beta: 1", quantised((), 1 / 256, -128))
    yield Case("LogSoftmax", (Q,), result=quantised((), 1 / 16, 127))
    for op in ["Tanh", "L2Normalize"]:
        yield Case(op, (Q,), result=quantised((), 1 / 128, 0))
    yield Case("Less", (Q, other), result=BOOL)
    yield Case("Maximum", (Q, Q), result=Q)
    yield Case("Pad", (Q, ints([[1, 0], [0, 2]])), result=Q)
    yield Case("Concatenation", (Q, Q), "axis: 1", Q)
    yield Case("Quantize", (X,), result=Q_OUT)
    yield Case("Quantize", (Q,), result=quantised((), 0.07, 130, "UINT8"))
    yield Case("Dequantize", (Q,))
    yield Case("Dequantize", (per_channel((2, 3), 1, 0.5, "INT8"),))
    yield Case("Dequantize", (Operand((3,), "FLOAT16", (0.1, -2, 65504)),))


def all_cases() -> list[Case]:
    return [*elementwise(), *layers(), *moves(), *integer_layers(), *integer_elementwise()]
