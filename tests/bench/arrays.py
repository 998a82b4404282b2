"""Measures how the time of each command grows with the number of a model's inputs and outputs.

Times are CPU seconds in the program itself, so that neither the disk nor other work matters much.
Exits with 1 if ten times the arrays take more than MOST_GROWTH times as long.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from onnx import helper

SMALL, LARGE = 3_000, 30_000
MOST_GROWTH = 20

COMMANDS = {
    "run": "run m.onnx --target none -o o.npz --save-inputs i.npz",
    "run --emulate": "run m.onnx --emulate --inputs i.npz",
    "import": "import m.onnx --target none",
    "record": "record m --inputs i.npz --outputs o.npz",
    "verify": "verify m",
    "diff": "diff m m",
    "push": "push remote",
    "pull": "pull remote --db other.db",
}


def wide_model(count: int) -> onnx.ModelProto:
    def values(letter: str) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(f"{letter}{i}", onnx.TensorProto.FLOAT, [4])
            for i in range(count)
        ]

    nodes = [helper.make_node("Neg", [f"x{i}"], [f"y{i}"]) for i in range(count)]
    graph = helper.make_graph(nodes, "wide", values("x"), values("y"))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def measure(program: Path, count: int) -> dict[str, float]:
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(wide_model(count), Path(folder) / "m.onnx")
        for name, line in COMMANDS.items():
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            subprocess.run([program, *line.split()], cwd=folder, check=True, capture_output=True)
            seconds[name] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    return seconds


def main() -> int:
    program = Path(sys.argv[1]).resolve()
    small, large = measure(program, SMALL), measure(program, LARGE)
    growth = {name: large[name] / small[name] for name in COMMANDS}
    print(f"{'arrays':14}{SMALL:>9}{LARGE:>9}    ratio")
    for name in COMMANDS:
        print(f"{name:14}{small[name]:8.2f}s{large[name]:8.2f}s{growth[name]:9.1f}")
    return int(max(growth.values()) > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
