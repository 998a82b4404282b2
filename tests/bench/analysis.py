"""Measures the analysis, the rewrites and the planner.

Figures are compared as ratios within this run. Times are CPU seconds, so that other work on the
machine matters little.
"""

import argparse
import itertools
import json
import resource
import signal
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

SMALL, LARGE = 10_000, 100_000
FANS = 20, 200, 2_000
STORE_SIZE = 1_000

# ONNX Runtime's load is stopped once it has taken this many times as long as import and check.
PEER_PATIENCE = 4
PEER_LOAD = """
import resource, sys, onnxruntime
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[2]),) * 2)
onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
"""

Nodes = list[onnx.NodeProto]


def node(op: str, operands: list[str], result: str) -> onnx.NodeProto:
    return helper.make_node(op, operands, [result], name=result)


def residual_blocks(count: int) -> Nodes:
    """Each Relu overwrites what its block's Add still needs."""
    nodes = [node("MatMul", ["x", "w"], "t0")]
    for i in range(count // 3):
        nodes += [
            node("Relu", [f"t{i}"], f"a{i}"),
            node("MatMul", [f"a{i}", "w"], f"b{i}"),
            node("Add", [f"t{i}", f"b{i}"], f"t{i + 1}"),
        ]
    return nodes


def many_readers(count: int) -> Nodes:
    """Every other node overwrites the same tensor."""
    nodes = [node("MatMul", ["x", "w"], "t"), node("Neg", ["t"], "s0")]
    for i in range(count // 2 - 1):
        nodes += [node("Relu", ["t"], f"a{i}"), node("Add", [f"s{i}", f"a{i}"], f"s{i + 1}")]
    return nodes


def view_chain(count: int) -> Nodes:
    """A write to the last view of a chain damages the first."""
    nodes = [node("MatMul", ["x", "w"], "v0")]
    nodes += [node("Flatten", [f"v{i}"], f"v{i + 1}") for i in range(count - 3)]
    return [*nodes, node("Relu", [f"v{count - 3}"], "a"), node("Add", ["a", "v0"], "y")]


def fan(count: int, view: str | None, join: str) -> Nodes:
    """`count` nodes overwrite one tensor, each through a view of its own if `view` names one.

    The last node still needs that tensor. Without views, the caller does.
    """
    nodes = [node("MatMul", ["x", "w"], "s"), node("Flatten", ["s"], "t")]
    if join == "Concat":
        # Arm's library places the parts of a Concat only from rank 3.
        nodes += [
            helper.make_node("Constant", [], ["axes"], value_ints=[0]),
            node("Unsqueeze", ["t", "axes"], "u"),
        ]
    source = nodes[-1].output[0]
    for i in range(count):
        nodes += [node(view, [source], f"v{i}")] if view else []
        nodes += [node("Add", [f"v{i}" if view else source, "w"], f"a{i}")]
    last = [f"a{i}" for i in range(count)]
    joined = helper.make_node(join, last, ["j"], **({"axis": 0} if join == "Concat" else {}))
    return [*nodes, joined, node("Sum", ["j", source] if view else ["j"], "y")]


def save(nodes: Nodes, path: Path, *outputs: str) -> Path:
    x, *ys = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4, 4])
        for name in ("x", nodes[-1].output[0], *outputs)
    )
    weight = numpy_helper.from_array(np.eye(4, dtype=np.float32) * -0.001, "w")
    graph = helper.make_graph(nodes, path.stem, [x], ys, [weight])
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Bench:
    def __init__(self, program: Path, folder: Path, repeats: int) -> None:
        self.program = program
        self.folder = folder
        self.repeats = repeats

    def run(self, store: Path, *arguments: str | Path, status: int = 0) -> float:
        start = children_seconds()
        command = [self.program, "--db", store, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != status:
            sys.exit(f"{arguments[0]} exited with {done.returncode}: {done.stderr}")
        return children_seconds() - start

    def main_job(self, model: Path, fix: bool = True) -> dict[str, float]:
        """The shortest time of each command, in a fresh store each round."""
        rounds = []
        for _ in range(self.repeats):
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                store = Path(scratch) / "models.db"
                times = {"import": self.run(store, "import", model, "--name", "m")}
                times["check"] = self.run(store, "check", "m", status=1)
                if fix:
                    times["fix"] = self.run(store, "fix", "m")
                rounds.append(times)
        return {command: min(times[command] for times in rounds) for command in rounds[0]}

    def scaling(self) -> None:
        shapes: list[Callable[[int], Nodes]] = [residual_blocks, many_readers, view_chain]
        for shape in shapes:
            small, large = (
                self.main_job(save(shape(count), self.folder / "scaling.onnx"))
                for count in (SMALL, LARGE)
            )
            for command, seconds in large.items():
                growth = seconds / small[command]
                print(
                    f"{shape.__name__:16} {command:7}{small[command]:7.2f} s for {SMALL} nodes, "
                    f"{seconds:6.2f} s for {LARGE}: {growth:4.1f} times"
                )

    def fans(self) -> None:
        cases = [
            ("acl", "Split", "Sum"),
            ("acl", "Split", "Concat"),
            ("tflite", "Flatten", "Sum"),
            ("sadl", None, "Sum"),
        ]
        for target, view, join in cases:
            outputs = [] if view else ["t"]
            times = [
                self.fan_seconds(
                    save(fan(count, view, join), self.folder / "fan.onnx", *outputs), target
                )
                for count in FANS
            ]
            growths = [large / small for small, large in itertools.pairwise(times)]
            print(
                f"fix of {FANS} writers under {target:6} into a {join:6} "
                f"{' '.join(f'{seconds:5.2f}' for seconds in times)} s: "
                f"{' and '.join(f'{growth:.1f}' for growth in growths)} times"
            )

    def fan_seconds(self, model: Path, target: str) -> float:
        store = self.folder / "fans.db"
        self.run(store, "import", model, "--target", target)
        self.run(store, "check", "fan", status=1)
        return min(self.run(store, "fix", "fan", "--dry-run") for _ in range(self.repeats))

    def loading(self) -> None:
        model = save(residual_blocks(LARGE), self.folder / "blocks.onnx")
        ours = sum(self.main_job(model, fix=False).values())
        allowed = round(PEER_PATIENCE * ours) + 1
        start = children_seconds()
        done = subprocess.run([sys.executable, "-c", PEER_LOAD, model, str(allowed)], check=False)
        theirs = children_seconds() - start
        stopped = done.returncode == -signal.SIGKILL
        if done.returncode and not stopped:
            sys.exit("ONNX Runtime could not load the model")
        print(
            f"import and check of {LARGE} nodes {ours:.2f} s, ONNX Runtime's load "
            f"{'stopped after ' if stopped else ''}{theirs:.2f} s: {theirs / ours:.1f} times"
        )

    def crowding(self) -> None:
        """The query goes through Python's SQLite, as through any client without modelrepo."""
        alone, crowded = self.folder / "alone.db", self.folder / "crowded.db"
        models = [
            save(residual_blocks(150 + 3 * (i % 10)), self.folder / f"m{i}.onnx")
            for i in range(STORE_SIZE)
        ]
        chosen = models[STORE_SIZE // 2]
        self.run(alone, "import", chosen)
        self.run(crowded, "import", *models)
        for view in ("hazards", "nodes", "tensors", "edges"):
            one, many = (query_seconds(store, view, chosen.stem) for store in (alone, crowded))
            print(
                f"{view:8} of one model {one * 1e3:6.2f} ms alone, {many * 1e3:6.2f} ms "
                f"among {STORE_SIZE}: {many / one:.2f} times"
            )

    def plans(self, models: Path) -> None:
        excesses = []
        for model in sorted(models.glob("*.onnx")):
            command = [self.program, "plan", model, "-o", self.folder / "plan.csv", "--json"]
            done = subprocess.run(
                command + input_shapes(model), capture_output=True, text=True, check=False
            )
            if done.returncode:
                print(f"{model.stem:28} not planned: {done.stderr.strip()}")
                continue
            plan = json.loads(done.stdout)
            excesses.append(plan["arena_bytes"] / plan["lower_bound_bytes"] - 1)
            print(f"{model.stem:28} {plan['arena_bytes']:10} B, {excesses[-1]:5.1%} over the bound")
        if not excesses:
            sys.exit(f"no model in {models} could be planned")
        mean = statistics.mean(excesses)
        print(
            f"{len(excesses)} plans: on average {mean:.1%} over the lower bound, "
            f"at most {max(excesses):.1%}"
        )


def query_seconds(store: Path, view: str, model: str) -> float:
    connection = sqlite3.connect(store)
    times = []
    for _ in range(50):
        start = time.process_time()
        rows = connection.execute(f"SELECT * FROM {view} WHERE model = ?", [model]).fetchall()
        times.append(time.process_time() - start)
    connection.close()
    if not rows:
        sys.exit(f"{view} has no rows for {model}")
    return min(times)


def input_shapes(model: Path) -> list[str]:
    """Options for the shapes in the model's .npz, which holds its inputs by name."""
    arrays = np.load(model.with_name(model.name.split(".")[0] + ".npz"))
    return [
        f"--shape={given.name}={','.join(map(str, arrays[given.name].shape))}"
        for given in onnx.load(model, load_external_data=False).graph.input
        if any(not dim.dim_value for dim in given.type.tensor_type.shape.dim)
    ]


def main() -> None:
    parts = ["scaling", "fans", "loading", "crowding", "plans"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--models", type=Path, help="a folder of NAME.*.onnx and NAME.npz")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.program.resolve(), Path(folder), options.repeats)
        for part in options.only or parts:
            if part != "plans":
                getattr(bench, part)()
            elif options.models:
                bench.plans(options.models)
            else:
                print("plans are not measured without --models")


if __name__ == "__main__":
    main()
