"""Models of many unconnected operators, with drawn shapes, scales and inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import files
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType

T = TypeVar("T")


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple[int, ...]
    kind: str
    scale: float
    zero: int


class Drawing:
    """Each tensor has the type `kind` unless told. A reach is about a tensor's largest value."""

    def __init__(self, seed: Sequence[int], kind: str) -> None:
        self.random = np.random.default_rng(seed)
        self.kind = kind
        self.kernels = OpResolverType.BUILTIN_REF
        self.model = files.new_model()
        self.main = files.Subgraph(self.model, kind)
        self.inputs: dict[str, np.ndarray] = {}
        self.recipes: dict[str, str] = {}

    def pick(self, *choices: T) -> T:
        return choices[self.random.integers(len(choices))]

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def about(self, value: float, factor: float = 2) -> float:
        return float(np.float32(value * factor ** self.random.uniform(-1, 1)))

    def shape(self, rank: int = 0) -> tuple[int, ...]:
        outer = [self.between(1, 5) for _ in range((rank or self.between(1, 4)) - 1)]
        return (*outer, self.between(1, 37))

    def tensor(
        self,
        shape: Sequence[int] = (),
        reach: float = 4,
        kind: str = "",
        scale: float | None = None,
        zero: int | None = None,
    ) -> Tensor:
        kind = kind or self.kind
        index = self.main.tensor(f"t{len(self.main.table.tensors)}", kind, shape)
        if kind not in ("INT8", "UINT8", "INT16") and scale is None:
            return Tensor(index, tuple(shape), kind, 0, 0)
        if scale is None:
            scale = self.about(reach / (32768 if kind == "INT16" else 128))
        if zero is None:
            middle = 128 if kind == "UINT8" else 0
            zero = 0 if kind == "INT16" else middle + self.pick(-128, 0, self.between(-128, 127))
        self.quantise(index, [scale], zero)
        return Tensor(index, tuple(shape), kind, scale, zero)

    def like(self, other: Tensor, shape: Sequence[int] = ()) -> Tensor:
        return self.tensor(shape, kind=other.kind, scale=other.scale or None, zero=other.zero)

    def quantise(self, index: int, scales: Sequence[float], zero: int, axis: int = 0) -> None:
        self.main.table.tensors[index].quantization = schema.QuantizationParametersT(
            scale=list(scales), zeroPoint=[zero] * len(scales), quantizedDimension=axis
        )

    def values(self, tensor: Tensor, low: float | None = None) -> np.ndarray:
        dtype = np.dtype(tensor.kind.lower())
        if tensor.scale:
            limits = np.iinfo(dtype)
            least = limits.min if low is None else int(low)
            return self.random.integers(least, limits.max, tensor.shape, dtype, endpoint=True)
        if tensor.kind == "BOOL":
            return np.asarray(self.random.integers(0, 2, tensor.shape), dtype)
        return np.asarray(self.random.uniform(-9 if low is None else low, 9, tensor.shape), dtype)

    def feed(self, tensor: Tensor, values: np.ndarray | None = None) -> Tensor:
        self.main.table.inputs.append(tensor.index)
        self.inputs[f"t{tensor.index}"] = self.values(tensor) if values is None else values
        return tensor

    def given(self, shape: Sequence[int], reach: float = 4, kind: str = "") -> Tensor:
        return self.feed(self.tensor(shape, reach, kind))

    def fix(self, tensor: Tensor, values: np.ndarray | None = None) -> Tensor:
        data = (self.values(tensor) if values is None else values).tobytes()
        self.main.table.tensors[tensor.index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(np.frombuffer(data, np.uint8)))
        return tensor

    def ints(self, values: object, kind: str = "INT32") -> Tensor:
        array = np.array(values, kind.lower())
        return self.fix(self.tensor(array.shape, kind=kind), array)

    def variable(self, tensor: Tensor) -> Tensor:
        self.main.table.tensors[tensor.index].isVariable = True
        return tensor

    def add(
        self, op: str, inputs: Sequence[Tensor | None], *results: Tensor, options: object = None
    ) -> schema.OperatorT:
        operator = self.main.add(op, "", "")
        operator.inputs = [tensor.index if tensor else -1 for tensor in inputs]
        operator.outputs = [tensor.index for tensor in results]
        if options:
            operator.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(options).__name__[:-1]
            )
            operator.builtinOptions = options
        if op == "BROADCAST_TO":
            self.model.operatorCodes[-1].version = 2
        self.main.table.outputs += operator.outputs
        for result in results:
            settings = vars(options) if options else ""
            self.recipes[f"t{result.index}"] = f"{op} {settings} of {inputs} to {result}"
        return operator


# By name, a function that adds operators to a drawing, and the types in which LiteRT has them.
Draws = dict[str, tuple[Callable[[Drawing], object], tuple[str, ...]]]
