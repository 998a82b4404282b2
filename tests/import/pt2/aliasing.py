"""Holds `check` to the installed PyTorch: whenever that changes an input, there is a finding.

Usage: aliasing.py PROGRAM [EVERY [PATTERN]], for every EVERY-th operator of torch.ops.aten.

Each operator is called with drawn arguments. A call that changes an operand, or gives a result in
an operand's storage, is exported with a write to such results. Where no call could be drawn or
exported, as for CUDA's operators, the alias annotations of the schema stand in for it.
"""

import json
import logging
import mmap
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

DRAWS = 200
SHAPES = [(3, 3), (3,), (), (1, 3, 3), (3, 3, 3, 3), (1,), (1, 1), (1, 3, 3, 3, 3)]
WORDS = ["ij->ji", "ii->i", "ij,jk->ik", "ij", "none", "mean", "sum", "constant", "floor"]
# Every sample has these: composite operators that return an operand, and unusual writers.
ALWAYS = re.compile(
    r"(einsum|atleast_2d|matrix_H|positive|type_as|dropout|broadcast_tensors|meshgrid|sum_to_size"
    r"|max.dim_max|sort.values|_foreach_add_.List|batch_norm|instance_norm|set_.source_Tensor)$"
)

LIMITS = rb"another type|its type|sparse|resizes|cannot follow a write"  # of docs/pt2.md

Arguments = dict[str, Any]


class Outcome(IntEnum):
    HARMLESS = 0
    FOUND = 1
    FOUND_BY_SCHEMA = 2
    REFUSED = 3
    MISSED = 4


def operators() -> Iterator[tuple[str, Any]]:
    for full in sorted(torch._C._dispatch_get_all_op_names()):
        name, _, overload = full.removeprefix("aten::").partition(".")
        if full.startswith("aten::"):
            op = getattr(getattr(torch.ops.aten, name), overload or "default")
            yield full.removeprefix("aten::"), op


def is_written(argument: torch.Argument) -> bool:
    return argument.alias_info is not None and argument.alias_info.is_write


def draw(argument: torch.Argument, shape: tuple[int, ...], rng: random.Random) -> object:
    kind = str(argument.real_type)
    if not is_written(argument) and rng.random() < 0.4:
        if argument.has_default_value():
            return argument.default_value
        if kind.startswith("Optional"):
            return None
    if "Tensor" in kind:
        if re.match("running_|weight|bias", argument.name) and rng.random() < 0.7:
            shape = shape[1:2]
        elif rng.random() < 0.15:
            shape = rng.choice([shape, shape[:1], rng.choice(SHAPES)])
        dtype = (
            torch.int64 if re.search("ind[ei]|offsets|max_values", argument.name) else torch.float32
        )
        dtype = torch.bool if argument.name in ("mask", "condition") else dtype
        dtype = rng.choice([torch.int64, torch.bool]) if rng.random() < 0.05 else dtype
        if argument.kwarg_only and is_written(argument):  # a result often has fewer axes
            shape = rng.choice([shape, shape[1:]])
            dtype = rng.choice([dtype] * 4 + [torch.int64, torch.bool])
        tensors = [(torch.rand(shape) + 0.5).to(dtype) for _ in range(rng.choice([1, 2]))]
        return tensors if "List" in kind else tensors[0]
    if "List" in kind:
        if "int" not in kind.lower():
            return [1.0] * rng.choice([1, 2])
        count = argument.N or rng.choice([1, 2, len(shape)])
        return rng.choice([list(shape), list(range(len(shape))), [0] * count, [1] * count])
    choices: dict[str, list[Any]] = {
        "bool": [False, True],
        "int": [0, 1, -1, 3],
        "float": [0.0, 0.5, 1.0],
        "number": [0, 1, 0.5],
        "str": WORDS,
        "scalartype": [torch.float32],
        "device": ["cpu"],
        "layout": [torch.strided],
        "memoryformat": [torch.contiguous_format],
    }
    return rng.choice(next((v for k, v in choices.items() if k in kind.lower()), [None]))


def tensors_in(tree: object) -> list[Tensor]:
    return [x for x in pytree.tree_leaves(tree) if isinstance(x, Tensor)]


def call(op: Any, arguments: Arguments) -> list[Tensor]:  # noqa: ANN401
    keywords = {a.name: arguments[a.name] for a in op._schema.arguments if a.kwarg_only}
    return tensors_in(op(*(v for k, v in arguments.items() if k not in keywords), **keywords))


def behaviour(op: Any, arguments: Arguments) -> tuple[set[int], set[int]]:  # noqa: ANN401
    """The operands that a call changes, and the others that a write to its results would."""
    copies = pytree.tree_map_only(Tensor, torch.clone, arguments)
    given = tensors_in(copies)
    addresses = [x.untyped_storage().data_ptr() for x in given]
    results = call(op, copies)
    shared = {y.untyped_storage().data_ptr() for y in results if y.numel()}
    changed = {
        i
        for i, (x, before) in enumerate(zip(given, tensors_in(arguments), strict=True))
        if torch.Tag.inplace_view not in op.tags and (x._version or not torch.equal(x, before))
    }
    if any(given[i].shape != tensors_in(arguments)[i].shape for i in changed):
        raise RuntimeError("a resized operand is refused on import, and so shows nothing")
    return changed, {i for i, address in enumerate(addresses) if address in shared} - changed


class Call(torch.nn.Module):
    def __init__(self, op: object, arguments: Arguments, writes: bool) -> None:
        super().__init__()
        self.case = lambda: (op, arguments, writes)

    def forward(self, *x: Tensor) -> Tensor:
        op, arguments, writes = self.case()
        given = iter(x)
        for result in call(op, pytree.tree_map_only(Tensor, lambda _: next(given), arguments)):
            if writes:
                result.fill_(1)
        return torch.ones(1)


def export(path: Path, op: object, arguments: Arguments, writes: bool) -> None:
    inputs = tuple(x.clone() for x in tensors_in(arguments))
    torch.export.save(torch.export.export(Call(op, arguments, writes), inputs), path)


def write_from_schema(path: Path, name: str, schema: torch.FunctionSchema) -> set[int]:
    """An archive with one call and a write to its views. Gives the inputs that are changed."""

    def tensor(argument: torch.Argument, value: str) -> dict[str, object]:
        listed = "List" in str(argument.type)
        return {"as_tensors": [{"name": value}]} if listed else {"as_tensor": {"name": value}}

    given = [a for a in schema.arguments if "Tensor" in str(a.type)]
    returned = [a for a in schema.returns if "Tensor" in str(a.type)]
    viewed = [i for i, a in enumerate(returned) if a.alias_info and not is_written(a)]
    nodes = [
        {
            "target": f"torch.ops.aten.{name}" + ("" if "." in name else ".default"),
            "inputs": [
                {"name": a.name, "arg": tensor(a, f"x_{i}"), "kind": 1 + a.kwarg_only}
                for i, a in enumerate(given)
            ],
            "outputs": [tensor(a, f"y_{i}") for i, a in enumerate(returned)],
        },
        *(
            {
                "target": "torch.ops.aten.zero_.default",
                "inputs": [{"name": "self", "arg": {"as_tensor": {"name": f"y_{i}"}}}],
                "outputs": [{"as_tensor": {"name": f"z_{i}"}}],
            }
            for i in viewed
        ),
    ]
    one = {"as_int": 1}
    meta = {"dtype": 7, "layout": 7, "sizes": [one], "strides": [one]}
    meta["storage_offset"] = {"as_int": 0}
    metas = {f"{c}_{i}": meta for c in "xyz" for i in range(len(given) + len(returned))}
    if any(a.name == "running_mean" for a in given):  # a normalisation needs an axis of channels
        metas["x_0"] = metas["y_0"] = meta | {"sizes": [one, one], "strides": [one, one]}
    specs = [{"user_input": {"arg": {"as_tensor": {"name": f"x_{i}"}}}} for i in range(len(given))]
    graph = {"nodes": nodes, "outputs": [{"as_tensor": {"name": "x_0"}}], "tensor_values": metas}
    module = {"graph": graph, "signature": {"input_specs": specs}}
    with zipfile.ZipFile(path, "w") as archive:
        model = {"schema_version": {"major": 8}, "graph_module": module}
        archive.writestr("m/archive_format", "pt2")
        archive.writestr("m/archive_version", "0")
        archive.writestr("m/byteorder", "little")
        archive.writestr("m/models/model.json", json.dumps(model))
        archive.writestr("m/data/weights/model_weights_config.json", "{}")
        archive.writestr("m/data/constants/model_constants_config.json", "{}")
    return {i for i, a in enumerate(given) if is_written(a) or (a.alias_info and viewed)}


def judge(program: str, path: Path, changed: set[int], what: str) -> Outcome:
    done = subprocess.run([program, "check", path, "--json"], capture_output=True, check=False)
    if done.returncode == 2 and re.search(LIMITS, done.stderr):
        return Outcome.REFUSED
    victims = set(re.findall(rb'"victim": ?"x_(\d+)"', done.stdout))
    if done.returncode == 1 and changed <= set(map(int, victims)):
        return Outcome.FOUND
    print(f"missed: {what} changes the inputs {sorted(changed)}", done.stderr.decode(), flush=True)
    return Outcome.MISSED


def by_running(program: str, path: Path, name: str, op: Any, progress: mmap.mmap) -> None:  # noqa: ANN401
    """`progress` holds the number of draws that were begun, and the worst outcome."""
    seen = []
    while progress[0] < DRAWS:
        progress[0] += 1
        rng = random.Random(f"{name} {progress[0]}")
        shape = rng.choice(SHAPES)
        arguments = {a.name: draw(a, shape, rng) for a in op._schema.arguments}
        try:
            changed, shared = behaviour(op, arguments)
            if not changed | shared or (changed, shared) in seen:
                continue
            seen.append((changed, shared))
            export(path, op, arguments, bool(shared))
        except Exception:  # noqa: S112 - most draws are not valid calls
            continue
        shapes = pytree.tree_map_only(Tensor, lambda x: f"{x.dtype}{list(x.shape)}", arguments)
        progress[1] = max(progress[1], judge(program, path, changed | shared, f"{name}({shapes})"))


def try_operator(program: str, path: Path, name: str, op: Any) -> Outcome:  # noqa: ANN401
    """PyTorch does not survive all arguments, so a child makes the calls, and another goes on."""
    progress = mmap.mmap(-1, 2)
    while (begun := progress[0]) < DRAWS:
        if os.fork() == 0:
            try:
                signal.alarm(60)
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                by_running(program, path, name, op, progress)
            finally:
                os._exit(0)
        os.wait()
        assert progress[0] > begun
    if progress[1] != Outcome.HARMLESS:
        return Outcome(progress[1])
    changed = write_from_schema(path, name, op._schema)
    if not changed or torch.Tag.inplace_view in op.tags:
        return Outcome.HARMLESS
    outcome = judge(program, path, changed, f"by its schema, {name}")
    return Outcome.FOUND_BY_SCHEMA if outcome == Outcome.FOUND else outcome


def main(program: str, every: str = "1", pattern: str = "") -> int:
    warnings.simplefilter("ignore")
    logging.disable()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    outcomes = {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        path = Path("model.pt2")
        export(path, torch.ops.aten.t.default, {"self": torch.ones(1)}, True)  # loads the exporter
        for i, (name, op) in enumerate(operators()):
            # These change no element, or are exported as a copy.
            if name in ("requires_grad_", "_print", "lift_fresh") or not re.match(pattern, name):
                continue
            if i % int(every) == 0 or ALWAYS.match(name):
                outcomes[name] = try_operator(program, path, name, op)
    counts = Counter(outcomes.values())
    print(", ".join(f"{counts[outcome]} {outcome.name.lower()}" for outcome in Outcome))
    untried = [name for name in filter(ALWAYS.match, outcomes) if outcomes[name] != Outcome.FOUND]
    if untried:
        print("not shown by an export:", *untried)
    return int(bool(counts[Outcome.MISSED] or untried))


if __name__ == "__main__":
    sys.exit(main(str(Path(sys.argv[1]).resolve()), *sys.argv[2:]))
