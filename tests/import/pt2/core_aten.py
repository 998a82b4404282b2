"""Holds the engine to PyTorch on Core ATen and the usual operators besides, with drawn arguments.

Usage: core_aten.py PROGRAM [CALLS [PATTERN]], for CALLS seeded calls of each operator.
"""

import logging
import random
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from aliasing import Arguments, operators, tensors_in
from arguments import Draw
from torch import Tensor
from torch.utils import _pytree as pytree

# Training, random numbers, complex numbers, and what asks about memory.
REFUSED = r".*backward|rand.*|_fft_.*|resize_|sym_(stride.int|storage_offset|is_contiguous)"
BESIDES = (
    r"(view|permute|expand|t|unsqueeze|alias|diagonal|unfold|split_with_sizes)_copy"
    r"|(slice|split)_copy.Tensor|(select|unbind|transpose)_copy.int|squeeze_copy.dims?"
    r"|index_(put_|copy_?|add|fill.int_Scalar)|(lstm|gru|rnn_tanh)(.input|_cell)"
    r"|conv[13]d(.padding)?|conv_transpose(1d|3d.input)|max_pool[13]d|pad|pixel_shuffle"
    r"|upsample_(nearest[13]d|linear1d|trilinear3d|bicubic2d).vec|(group|instance|rms)_norm"
    r"|_safe_softmax|baddbmm|einsum|outer|glu|stack|tile|roll|tri[lu]|repeat_interleave.self_int"
    r"|broadcast_tensors|meshgrid.indexing|all(.dims?)?|max|argsort|std.correction|logsumexp"
    r"|linalg_vector_norm|rsub.Scalar|floor_divide|square|softplus|mish|selu|type_as|item"
    r"|where.Scalar(Self|Other)?|clamp_(min|max)|masked_fill.Tensor"
)
BATCH = 40
TOLERANCE = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-6}


@dataclass
class Case:
    name: str
    op: Any
    arguments: Arguments

    def __call__(self, given: Iterator[Tensor]) -> list[Tensor]:
        arguments = pytree.tree_map_only(Tensor, lambda _: next(given).clone(), self.arguments)
        keywords = {
            a.name: arguments.pop(a.name) for a in self.op._schema.arguments if a.kwarg_only
        }
        results = pytree.tree_leaves(self.op(*arguments.values(), **keywords))
        if "embedding_bag" in self.name:
            return results[:1]
        if "empty" in self.name:  # its elements are undefined
            return [torch.zeros_like(results[0])]
        return [y if isinstance(y, Tensor) else torch.scalar_tensor(y) for y in results]

    def expected(self) -> list[Tensor]:
        return self(iter(tensors_in(self.arguments)))

    def __str__(self) -> str:
        shown = pytree.tree_map_only(Tensor, lambda x: f"{x.dtype}{list(x.shape)}", self.arguments)
        return f"{self.name}({shown})".replace("'", "").replace("torch.", "")


class Calls(torch.nn.Module):
    def __init__(self, cases: list[Case]) -> None:
        super().__init__()
        self.cases = lambda: cases

    def forward(self, *x: Tensor) -> list[Tensor]:
        given = iter(x)
        return [y.clone() for case in self.cases() for y in case(given)]


def valid_cases(name: str, op: Any, count: int) -> Iterator[Case]:  # noqa: ANN401
    rng = random.Random(name)
    torch.manual_seed(rng.getrandbits(32))
    for _ in range(500 * count):
        try:
            draw = Draw(name, rng, torch.Tag.pointwise in op.tags)
            case = Case(name, op, {a.name: draw.argument(a) for a in op._schema.arguments})
            if re.match("(_native_batch|instance|.*group)_norm", name) and draw.rank < 2:
                continue  # PyTorch crashes
            case.expected()
        except (RuntimeError, IndexError, ValueError, TypeError, ZeroDivisionError):
            continue
        yield case
        count -= 1
        if count == 0:
            return
    raise RuntimeError(f"too few valid calls of {name} were drawn")


def difference(actual: np.ndarray, expected: np.ndarray) -> str:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    bound = TOLERANCE.get(actual.dtype.name, 0)
    same = np.isclose(actual, expected, bound, bound, True) if bound else actual == expected
    return "" if same.all() else f"{actual[~same][:4]}, not {expected[~same][:4]}"


def faults(program: str, cases: list[Case], unexported: list[Case]) -> list[str]:
    """All cases are one program, which is halved if it cannot be exported or run."""
    inputs = [x.clone() for case in cases for x in tensors_in(case.arguments)] + [torch.ones(1)]
    try:
        exported = torch.export.export(Calls(cases), tuple(inputs))
        torch.export.save(exported, FOLDER / "model.pt2")
    except Exception:
        error = None
    else:
        np.savez(FOLDER / "in.npz", **{f"x_{i}": x.numpy() for i, x in enumerate(inputs)})
        command = [program, "run", "model.pt2", "--inputs", "in.npz", "-o", "out.npz"]
        done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, check=False)
        error = f"exit {done.returncode}: {done.stderr.strip()}" if done.returncode else ""
    if error != "" and len(cases) > 1:
        halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        return [fault for half in halves for fault in faults(program, half, unexported)]
    if error is None:
        unexported += cases
    if error != "":
        return [f"{cases[0]}: {error}"] if error else []
    names = iter(exported.graph_signature.user_outputs)
    with np.load(FOLDER / "out.npz") as out:
        found = [(c, difference(out[next(names)], y.numpy())) for c in cases for y in c.expected()]
    return [f"{case}: {text}" for case, text in found if text]


def main(program: str, calls: str = "2", pattern: str = "") -> int:
    warnings.simplefilter("ignore")
    logging.disable()
    torch.set_num_threads(1)
    cases = [
        case
        for name, op in operators()
        if torch.Tag.core in op.tags or re.fullmatch(BESIDES, name)
        if re.match(pattern, name) and not re.fullmatch(REFUSED, name)
        for case in valid_cases(name, op, int(calls))
    ]
    unexported: list[Case] = []
    failed = 0
    for start in range(0, len(cases), BATCH):
        for fault in faults(program, cases[start : start + BATCH], unexported):
            print(fault, flush=True)
            failed += 1
    names = {case.name for case in cases}
    untried = names - {case.name for case in cases if all(case is not u for u in unexported)}
    print(f"{len(cases)} calls of {len(names)} operators, {len(unexported)} of which PyTorch")
    print(f"could not export: {failed} faults; never tried: {sorted(untried)}")
    return int(failed > 0 or len(unexported) > len(cases) / 20)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER = Path(scratch)
        sys.exit(main(str(Path(sys.argv[1]).resolve()), *sys.argv[2:]))
