"""Random models with views, state, cond, map and scan, and exporting them with ExecuTorch."""

import copy
import random
import re
from dataclasses import dataclass, field
from typing import Any

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan

# Every value reaches an output, and no function is flat anywhere, so that damage shows.
UNARY = ["{}.sin()", "{}.cos()", "{}.tanh()", "{}.neg()", "{}.sigmoid()", "({} * 1.5)"]
BINARY = ["({} + {})", "({} - {})", "({} * {})"]
# Each takes a 2x4 tensor to another.
MIXING = [
    "{}.t().reshape(2, 4)",
    "{}.softmax(1)",
    "{}.flip(1)",
    "({} @ self.weight)",
    "{}.view(8).cumsum(0).view(2, 4)",
    "{}.view(4, 2).sin().view(2, 4)",
    "torch.cat([{0}, {0}.cos()]).view(2, 2, 4).sum(0)",
    "torch.cat({}.split(2, 1)[::-1], 1)",
    "{}.view(8).index_put((index,), update).view(2, 4)",
    "{}.index_put((index[:1],), update.repeat(1, 2))",
    "torch.layer_norm({}, [4])",
]


@dataclass
class Draft:
    draw: random.Random
    lines: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=lambda: ["x", "y"])
    unused: list[str] = field(default_factory=lambda: ["x", "y"])

    def take(self) -> str:
        name = self.draw.choice(self.unused if self.draw.random() < 0.6 else self.values)
        self.unused = [other for other in self.unused if other != name] or self.unused
        return name

    def define(self, expression: str) -> None:
        name = f"t{len(self.values)}"
        self.lines.append(f"{name} = {expression}")
        self.values.append(name)
        self.unused.append(name)

    def body(self) -> str:
        first = self.draw.choice(UNARY).format("a")
        if self.draw.random() < 0.3:
            first = self.draw.choice(MIXING[:3] + MIXING[4:6]).format(first)
        return self.draw.choice(BINARY).format(first, "b")

    def step(self, kind: str) -> None:
        choose, a = self.draw.choice, self.take()
        if kind == "unary":
            self.define(choose(UNARY).format(a))
        elif kind == "binary":
            self.define(choose(BINARY).format(a, self.take()).replace(f"{a} - {a})", f"{a} * {a})"))
        elif kind == "mixing":
            self.define(choose(MIXING).format(a))
        elif kind == "state":
            state = "self.state_" + choose("ab")
            read = choose(["{}", "{}.view(4, 2).cos().view(2, 4)"]).format(state)
            self.define(f"({read} + {a}).sin()")
            change = choose(["add_({})", "copy_({})", "index_put_((index[:1],), {}[:1])"])
            self.lines.append(f"{state}.{change.format(self.take())}")
        elif kind == "cond":
            bodies = f"lambda a, b: {self.body()}, lambda a, b: {self.body()}"
            self.define(f"torch.cond({choose('pq')}, {bodies}, [{a}, {self.take()}.cos()])")
        elif kind == "map":
            row = choose(BINARY).format(choose(UNARY).format("a"), "b")
            self.define(f"map_rows(lambda a, b: {row}, {a}, {self.take()}.sum(0))")
        else:
            step = "lambda a, b: ((a + b).sin(), a * b)"
            self.lines.append(f"last, rows = scan({step}, {self.take()}.sum(0), {a})")
            self.define("rows + last")


def unseen(lines: list[str], outputs: list[str]) -> list[str]:
    """The further outputs that it takes to show the values which only go into state."""
    seen, added = set(outputs), []
    for line in reversed(lines):
        name, _, expression = line.partition(" = ")
        if name.startswith("t") and name not in seen:
            added.append(name)
        seen.update(re.findall(r"t\d+", expression))
    return added


def draw_source(seed: int) -> str:
    draft = Draft(random.Random(seed))
    weights = {"unary": 3.0, "binary": 3.0, "mixing": 5.0}
    for kind, share, weight in (
        ("state", 0.4, 2),
        ("cond", 0.4, 2),
        ("map", 0.1, 2),
        ("scan", 0.1, 2),
    ):
        weights[kind] = weight * (draft.draw.random() < share)
    for kind in draft.draw.choices(list(weights), list(weights.values()), k=4 + seed % 6):
        draft.step(kind)
    outputs = [f"{name}.sin()" if name in "xy" else name for name in draft.unused]
    outputs += unseen(draft.lines, outputs)
    # The in-place pass must not write through a view whose base is read later.
    viewed = re.findall(r"(t\d+)\.view\(8\)\.index_put", " ".join(draft.lines))
    outputs += [f"{name}.neg()" for name in viewed[:1]]
    lines = [*draft.lines, f"return {', '.join(outputs)},"]
    return "def forward(self, x, y, p, q, index, update):\n    " + "\n    ".join(lines) + "\n"


def build(source: str) -> torch.nn.Module:
    scope: dict[str, Any] = {"torch": torch, "map_rows": map_rows, "scan": scan}
    exec(source, scope)
    model: torch.nn.Module = type("Model", (torch.nn.Module,), {"forward": scope["forward"]})()
    for name, shape in ("state_a", (2, 4)), ("state_b", (2, 4)), ("weight", (4, 4)):
        model.register_buffer(name, torch.randn(shape))
    return model


def draw_calls() -> list[tuple[torch.Tensor, ...]]:
    """Consecutive calls, which take every pair of branches twice."""
    return [
        (
            torch.randn(2, 4),
            torch.randn(2, 4),
            torch.tensor(bool(call & 1)),
            torch.tensor(bool(call & 2)),
            torch.tensor([call // 4, 2 + call % 6]),
            torch.randn(2),
        )
        for call in range(8)
    ]


def export(model: torch.nn.Module, inputs: tuple[Any, ...], **options: Any) -> bytes:
    program = torch.export.export(copy.deepcopy(model), inputs)
    config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["state"])], **options)
    return bytes(to_edge(program).to_executorch(config).buffer)


def change_one_offset(data: bytes, draw: random.Random) -> bytes:
    file = deserialize_pte_binary(data)
    plan = file.program.execution_plan[0]
    tensors = [value.val for value in plan.values if getattr(value.val, "allocation_info", None)]
    place = draw.choice(tensors).allocation_info
    offsets = range(0, plan.non_const_buffer_sizes[place.memory_id], 16)
    place.memory_offset_low = draw.choice([at for at in offsets if at != place.memory_offset_low])
    return bytes(serialize_pte_binary(file))
