"""What the generators of differential.py make, and helpers for making it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Rng = np.random.Generator

FLOATS = ["float32", "float32", "float64", "float16"]
SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
NUMBERS = FLOATS + SIGNED + UNSIGNED


@dataclass
class Node:
    op: str
    opset: int
    inputs: list[np.ndarray | None]  # None is an omitted operand
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    rtol: float = 1e-4
    atol: float = 1e-5

    def __str__(self) -> str:
        def brief(x: np.ndarray | None) -> str:
            if x is None:
                return "_"
            return f"{x.dtype}{list(x.shape)}" + (f"={x.tolist()}" if 0 < x.size <= 8 else "")

        return f"{self.op}-{self.opset}({', '.join(map(brief, self.inputs))}) {self.attributes}"


Generator = Callable[[Rng], Node]


def pick(rng: Rng, choices: Sequence[Any]) -> Any:
    return choices[rng.integers(len(choices))]


def between(rng: Rng, low: int, high: int) -> int:
    """Both ends included."""
    return int(rng.integers(low, high + 1))


def shape(rng: Rng, least_rank: int = 0, most_rank: int = 4, empty: bool = True) -> list[int]:
    """Mostly small, sometimes with a long axis, and if allowed sometimes with an empty one."""
    dims = [between(rng, 1, 5) for _ in range(between(rng, least_rank, most_rank))]
    if dims and rng.random() < 0.25:
        dims[rng.integers(len(dims))] = pick(rng, [0, 17, 70, 300] if empty else [17, 70, 300])
    return dims


def values(rng: Rng, dims: Sequence[int], dtype: Any = "float32", most: int = 100) -> np.ndarray:
    """Standard normal floats, or integers up to `most` in magnitude."""
    kind = np.dtype(dtype).kind
    if kind == "f":
        return np.asarray(rng.standard_normal(dims), dtype)
    if kind == "b":
        return np.asarray(rng.random(dims) < 0.5)
    return np.asarray(rng.integers(0 if kind == "u" else -most, most + 1, dims), dtype)


def ints(items: Any) -> np.ndarray:
    return np.array(items, np.int64)


def some_axes(rng: Rng, rank: int, least: int = 1) -> list[int]:
    """Distinct axes in any order, some counted from the end."""
    chosen = rng.permutation(rank)[: between(rng, min(least, rank), rank)]
    return [int(axis) - rank * between(rng, 0, 1) for axis in chosen]
