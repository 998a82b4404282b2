"""Draws arguments for PyTorch's operators from their schemas. PyTorch says which are valid."""

import math
import random
import re
from collections.abc import Callable

import torch
from torch import Tensor

DTYPES = [torch.float32] * 5 + [torch.float64, torch.float16, torch.int64, torch.int32]
DTYPES += [torch.uint8, torch.int8, torch.bool]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 8.0, 1000.0, math.inf, -math.inf, math.nan]
SPATIAL = r"(?<=[a-z])([123])d|_([123])d"


class Draw:
    """One call. Its arguments share a shape, a type and an axis, so that many calls are valid."""

    def __init__(self, name: str, rng: random.Random, pointwise: bool) -> None:
        self.name, self.rng, self.pointwise = name, rng, pointwise
        self.dtype = rng.choice(
            DTYPES[:7] if re.search("conv|pool|upsample|index_add", name) else DTYPES
        )
        named = re.search(SPATIAL, name)
        self.axes = int(named[1] or named[2]) if named else rng.randint(1, 3)
        if named or name == "convolution":
            self.shape = [rng.randint(1, 2), rng.choice([2, 4])][rng.random() < 0.2 :]
            self.shape += self.ints(1, 7, self.axes)
        else:
            sizes = [1, 2, 3, 4, 5] * 4 + [17] + [0] * (not re.search("norm|bag|pdist", name))
            self.shape = rng.choices(sizes, k=rng.choice([0, 1, 2, 2, 3, 3, 4]))
        if name.endswith(".input") and not named:
            self.shape = self.ints(1, 5, 3)
        self.rank = len(self.shape)
        self.dim = self.axis()
        self.length = self.shape[self.dim] if self.shape else 1
        self.k = rng.randint(1, 3)
        self.part = [rng.randint(min(n, 1), n) for n in self.shape]
        self.padded = self.ints(0, 1, self.axes)

    def axis(self) -> int:
        return self.rng.randrange(-max(self.rank, 1), max(self.rank, 1))

    def ints(self, least: int, most: int, count: int) -> list[int]:
        return [self.rng.randint(least, most) for _ in range(count)]

    def some_axes(self) -> list[int]:
        return self.rng.sample(range(-self.rank, 0), self.rng.randint(0, self.rank))

    def tensor(self, shape: list[int], dtype: torch.dtype | None = None) -> Tensor:
        dtype = dtype or self.dtype
        x = torch.randn(shape) * 2
        if self.pointwise and dtype.is_floating_point:
            special = torch.tensor(SPECIAL)[torch.randint(len(SPECIAL), shape)]
            x = torch.where(torch.rand(shape) < 0.3, special, x)
        return x > 0 if dtype == torch.bool else (x.abs() if dtype == torch.uint8 else x).to(dtype)

    def broadcast(self, dtype: torch.dtype | None = None) -> Tensor:
        shape = self.shape[self.rng.randint(0, self.rank) :]
        return self.tensor([self.rng.choice([n, n, 1]) for n in shape], dtype)

    def resized(self, length: int) -> list[int]:
        return [length if i == self.dim % self.rank else n for i, n in enumerate(self.shape)]

    def indices(self) -> list[Tensor | None]:
        def one(n: int) -> Tensor | None:
            if self.rng.random() < 0.15:
                return torch.rand(n) < 0.6
            shape = self.rng.choice([[], [self.k], [2, 1], None, None])
            return None if shape is None else torch.randint(-n, n, shape)

        if self.rng.random() < 0.15:
            return [torch.rand(self.shape[:2]) < 0.5]
        some = [one(n) for n in self.shape[: self.rng.randint(1, 4)]]
        return some if any(index is not None for index in some) else [torch.tensor(0)]

    def argument(self, argument: torch.Argument) -> object:
        kind = str(argument.real_type)
        if argument.name == "train":
            return False
        if argument.name in ("b_ih", "b_hh"):  # a cell has both or neither
            return cell_weights(self)[2] if self.k > 1 else None
        if argument.has_default_value() and self.rng.random() < 0.3:
            return argument.default_value
        if kind.startswith("Optional") and self.rng.random() < 0.25:
            return None
        for pattern, rule in RULES:
            if re.fullmatch(pattern, f"{self.name}:{argument.name}"):
                return rule(self)
        if "Tensor" in kind:
            mixes = self.pointwise and self.rng.random() < 0.3
            return self.broadcast(self.rng.choice(DTYPES) if mixes else None)
        if "List" in kind:
            return self.some_axes()
        choices: dict[str, list[object]] = {
            "bool": [False, True],
            "int": [-2, -1, 0, 1, 2, 3],
            "float": [0.5, 1.0, 2.0],
            "number": [0, 1, 2, 3, -2, 0.5, 0.1, -1.5, 2.0],
            "ScalarType": [torch.float32, torch.float64, torch.int64],
        }
        return self.rng.choice(next((v for k, v in choices.items() if k in kind), [None]))


def of(*values: object) -> Callable[[Draw], object]:
    return lambda d: d.rng.choice(values)


def cell_weights(d: Draw) -> list[Tensor]:
    """Two layers in both directions, with a state of 3."""
    rows = 3 * {"l": 4, "g": 3, "r": 1}[d.name[0]]
    widths = [d.shape[-1], d.shape[-1], 6, 6]
    return [d.tensor(s) / 4 for n in widths for s in ([rows, n], [rows, 3], [rows], [rows])]


# The first whose pattern matches "OPERATOR:ARGUMENT" draws it.
RULES: list[tuple[str, Callable[[Draw], object]]] = [
    (r".*:(pin_memory|non_blocking|sparse.*|half_to_float|implicit|cudnn_.*)", of(False)),
    (r"_native_batch_norm_legit:training|.*:scale_grad_by_freq", of(False)),
    (r".*no_stats:training|.*:(has_biases|bidirectional|sorted|use_input_stats)", of(True)),
    (r"instance_norm:running_.*|.*:(path|compute_mode|layout|device|memory_format)", of(None)),
    (r"repeat_interleave.*:output_size", of(None)),
    (r".*:rounding_mode", of("floor", "trunc")),
    (r".*:approximate", of("none", "tanh")),
    (r".*:reduce", of("sum", "prod", "mean", "amax", "amin")),
    (r".*:equation", of("...i,...i->...", "ij, kj -> ki", "a...,a...->a")),
    (r".*:indexing", of("ij", "xy")),
    (r"pad:mode", of("constant", "reflect", "replicate", "circular")),
    (r".*:(eps|momentum)", of(1e-5, 0.1)),
    (r".*dist.*:p|.*:ord", of(0.0, 0.5, 1.0, 2.0, 3.0, math.inf)),
    (r".*:(\w*mode)(?<!ceil_mode)", of(0, 1, 2)),
    (r".*:(groups?|num_groups|upscale_factor)", of(1, 2)),
    (r".*:num_layers", of(2)),
    (r".*:divisor_override|(slice|unfold).*:step|unfold.*:size|.*:split_size", of(1, 2, 3)),
    (
        r"(topk|sort|argsort):self",
        lambda d: torch.randperm(math.prod(d.shape)).view(d.shape or [1]).to(d.dtype),
    ),
    (r"_pdist_forward:self", lambda d: d.tensor([d.length, d.k])),
    (r"gt.Scalar:other", of(-2, 300, 0.1)),
    (r"col2im:self", lambda d: d.tensor([2, 8, d.rng.choice([4, 6, 9, 12])][d.k == 1 :])),
    (r"col2im:kernel_size", of([2, 2], [1, 2])),
    (r"col2im:output_size", lambda d: d.ints(3, 4, 2)),
    (r"col2im:(stride|dilation|padding)", of([1, 1], [1, 1], [1, 2], [0, 0])),
    (r"pixel_shuffle:self", lambda d: d.tensor([2, 8, d.k, 3][d.k == 1 :])),
    (r"(addmm|baddbmm):self", lambda d: d.tensor([d.k])),
    (r"pow.Scalar:self|where.Scalar(Self)?:self", of(2, 0.5, 3.0)),
    (r"(item|_local_scalar_dense):self", lambda d: d.tensor([1] * d.rank) * 1),
    (r".*:(self|input|x1|mat1|batch1)|.*embedding.*:weight", lambda d: d.tensor(d.shape)),
    (r".*:(mat2|batch2)|matmul:other", lambda d: d.tensor([*d.shape[:-2], d.shape[-1], d.k])),
    (r".*:x2", lambda d: d.tensor([d.k, d.shape[-1]])),
    (r".*:(mask|condition)", lambda d: d.broadcast(torch.bool)),
    (r"masked_scatter_?:source", lambda d: d.tensor([math.prod(d.shape)])),
    (r"atan2.out:out|einsum:x", lambda d: d.tensor(d.shape)),
    (r"(stack|einsum):tensors", lambda d: [d.tensor(d.shape) for _ in range(2)]),
    (r"meshgrid.*:tensors", lambda d: [d.tensor([n]) for n in d.shape]),
    (r"broadcast_tensors:tensors", lambda d: [d.broadcast(t) for t in d.rng.sample(DTYPES, d.k)]),
    (r".*:tensors", lambda d: [d.tensor(d.resized(n), d.rng.choice(DTYPES)) for n in (1, 0, 3)]),
    # Indices
    (r".*embedding.*:indices", lambda d: torch.randint(d.shape[0], [d.k + 3])),
    (r".*:offsets", lambda d: torch.tensor([0, d.rng.randint(0, 3), d.k + 3])),
    (r".*:per_sample_weights", lambda d: d.tensor([d.k + 3])),
    (r".*:indices", Draw.indices),
    (r"index_.*:index", lambda d: torch.randint(d.length, [d.k])),
    (r"index_.*:source", lambda d: d.tensor(d.resized(d.k))),
    (r"index_put_?:values", lambda d: d.tensor(d.rng.choice([[], [1], [d.k], d.shape[-1:]]))),
    (r"(gather|scatter).*:index", lambda d: torch.randint(d.length, d.part)),
    (r"scatter.*:src", lambda d: d.tensor(d.rng.choice([d.shape, d.part]))),
    (r"slice_scatter:src", lambda d: d.tensor(d.resized(d.k))),
    (r"select_scatter:src", lambda d: d.tensor(d.shape).select(d.dim, 0).clone()),
    # Images and layers
    (r"conv.*:weight", lambda d: d.tensor([d.rng.choice([2, 4]), 2, *d.ints(1, 3, d.axes)])),
    (r"conv.*:bias", lambda d: d.tensor([d.rng.choice([2, 4])])),
    (r"conv.d.padding:padding", of("same", "valid")),
    (r".*:grid", lambda d: d.tensor([d.shape[0], d.k, 3, 2]) / 2),
    (r".*pad\dd:padding", lambda d: d.ints(-1, 3, 2 * d.axes)),
    (r".*:pad", lambda d: d.ints(-1, 2, 2 * d.rng.randint(1, 2))),
    (r".*:(padding|output_padding)", lambda d: d.rng.choice([d.padded, [0] * d.axes])),
    (r"(as_strided.*|empty_strided):stride", lambda d: d.ints(1, 3, d.rank)),
    (r".*:(kernel_size|stride)", lambda d: d.ints(1, 3, d.axes)),
    (r".*:dilation", lambda d: d.ints(1, 2, d.axes)),
    (r".*:output_size", lambda d: d.ints(1, 11, d.axes)),
    (r"upsample_nearest2d.vec:scale_factors", of([1.1, 2.3], [2.3, 1.5], [1.1, 65.0], [2.3, 65.0])),
    (r".*:scale_factors", lambda d: d.rng.choices([0.5, 1.0, 1.1, 1.5, 2.0, 2.3, 3.0], k=d.axes)),
    (r".*:normalized_shape", lambda d: d.shape[-d.k :]),
    (r".*(layer|rms)_norm:(weight|bias)", lambda d: d.tensor(d.shape[-d.k :])),
    (r".*norm.*:(weight|bias|running_.*)|prelu:weight", lambda d: d.tensor(d.shape[1:2]).abs()),
    (r".*:N", lambda d: d.shape[0]),
    (r".*:C", lambda d: d.shape[1]),
    (r".*:HxW", lambda d: math.prod(d.shape[2:])),
    (r"lstm.input:hx", lambda d: [d.tensor([4, d.shape[d.k % 2], 3]) for _ in "hc"]),
    (r".*input:hx", lambda d: d.tensor([4, d.shape[d.k % 2], 3])),
    (r"lstm_cell:hx", lambda d: [d.tensor([d.shape[0], 3]) for _ in "hc"]),
    (r".*:hx", lambda d: d.tensor([d.shape[0], 3])),
    (r".*:params", cell_weights),
    (r".*:w_ih", lambda d: cell_weights(d)[0]),
    (r".*:w_hh", lambda d: cell_weights(d)[1]),
    (r".*:batch_first", lambda d: d.k % 2 == 0),
    # Shapes and axes
    (r"view.*:size", lambda d: [-1, *d.rng.sample(d.shape, d.rank)[1:]]),
    (r"expand.*:size", lambda d: [d.k, *(3 if n == 1 else -1 for n in d.shape)]),
    (r".*:size", lambda d: d.part),
    (r"(repeat|tile):(repeats|dims)", lambda d: d.ints(1, 3, d.rank + d.k - 2)),
    (r"roll:shifts", lambda d: d.ints(-7, 7, d.k)),
    (r"permute.*:dims", lambda d: d.rng.sample(range(d.rank), d.rank)),
    (r".*:split_sizes", lambda d: [d.length // 2, 0, d.length - d.length // 2]),
    (r".*:dim[012]", Draw.axis),
    (r"(?!a(max|min):|.*\.dims:|mean|sum|var|std|linalg|logsumexp).*:dim", lambda d: d.dim),
]
