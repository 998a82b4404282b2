"""Prints the table of noise ratios in docs/noise.md, and exits 1 if a verdict is not as it says.

usage: noise.py MODELREPO FOLDER [NAME...]

FOLDER is as for `make bench`: NAME.legacy.onnx, with PyTorch's inputs and outputs in NAME.npz.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

PASSES = ("identical", "rounding")
PRODUCTS = ("Conv", "MatMul", "Gemm")


class Table:
    def __init__(self, program: str) -> None:
        self.program = program
        self.rows: dict[str, list[tuple[float, bool]]] = defaultdict(list)

    def add(
        self, row: str, verdicts: tuple[str, ...], *words: str | Path, culprit: str | None = None
    ) -> None:
        command = [self.program, "verify", "--json", *map(str, words)]
        environment = os.environ | {"MODELREPO_PYTHON": sys.executable}
        ran = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False)
        answer = json.loads(ran.stdout)
        case = answer["cases"][0] if answer.get("cases") else answer
        right = case.get("verdict") in verdicts and case["culprit"] == culprit
        self.rows[row].append((float(case.get("noise_ratio") or 0), right))
        details = [case.get(key) for key in ("verdict", "noise_ratio", "notes", "error")]
        print("ok  " if right else "FAIL", Path(words[0]).name, row, *details, file=sys.stderr)

    def show(self) -> bool:
        print("| The other side | Models | As expected | Noise ratio |\n|---|--:|--:|---|")
        for row, cases in self.rows.items():
            ratios = [float(f"{ratio:.2g}") for ratio, _ in cases]
            right = sum(right for _, right in cases)
            print(f"| {row} | {len(cases)} | {right} | {min(ratios):,g} to {max(ratios):,g} |")
        return all(right for cases in self.rows.values() for _, right in cases)


def altered(*flaw: str) -> tuple[str, ...]:
    runner = Path(__file__).with_name("altered_runtime.py")
    return "--resident", "--runner", shlex.join([sys.executable, str(runner), *flaw])


def middle_layer(graph: onnx.GraphProto, weights: set[str]) -> onnx.NodeProto:
    layers = [n for n in graph.node if n.op_type in PRODUCTS and n.input[1] in weights]
    return layers[len(layers) // 2]


def try_floats(table: Table, model: Path, arrays: Path) -> None:
    given = (model, "--inputs", arrays)
    graph = onnx.load(model).graph
    layer = middle_layer(graph, {tensor.name for tensor in graph.initializer})
    table.add("PyTorch's outputs", PASSES, *given, "--outputs", arrays)
    table.add("ONNX Runtime", PASSES, *given, "--runtime", "onnxruntime")
    table.add("OpenVINO", PASSES, *given, "--runtime", "openvino")
    half = (*given, *altered("float16"))
    table.add("Everything rounded to float16", ("reduced-precision",), *half)
    table.add("The same, with `--precision float16`", PASSES, *half, "--precision", "float16")
    flaw = altered("half-scaled", layer.input[1], "1.01")
    row = "Half of one layer's weights 1% too large"
    table.add(row, ("wrong",), *given, *flaw, culprit=layer.name)


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, model: Path, arrays: Path) -> None:
        names = [value.name for value in onnx.load(model).graph.input]
        self.samples = iter([{name: np.load(arrays)[name] for name in names}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.samples, None)


def try_int8(table: Table, model: Path, arrays: Path, quantised: Path) -> None:
    given = (quantised, "--inputs", arrays)
    real = ("--runtime", "onnxruntime", "--runtime-option", "session.x64quantprecision=1")
    if "bert" in model.name:
        quantization.quantize_dynamic(model, quantised)
        table.add("ONNX Runtime, dynamic int8", PASSES, *given, *real)
    if "resnet" in model.name:
        quantization.quantize_static(model, quantised, OneSample(model, arrays))
        table.add("ONNX Runtime, QDQ int8", PASSES, *given, *real)
        graph = onnx.load(quantised).graph
        scales = {n.output[0]: n.input[1] for n in graph.node if n.op_type == "DequantizeLinear"}
        layer = middle_layer(graph, set(scales))
        flaw = altered("scaled", scales[layer.input[1]], "2")
        row = "QDQ int8, one weight scale doubled"
        table.add(row, ("wrong",), *given, *flaw, culprit=layer.name)


def main() -> int:
    table = Table(sys.argv[1])
    folder = Path(sys.argv[2])
    for name in sys.argv[3:] or sorted(path.stem for path in folder.glob("*.npz")):
        model, arrays = folder / f"{name}.legacy.onnx", folder / f"{name}.npz"
        try_floats(table, model, arrays)
        with tempfile.TemporaryDirectory() as scratch:
            try_int8(table, model, arrays, Path(scratch, f"{name}.int8.onnx"))
    return 0 if table.rows and table.show() else 1


if __name__ == "__main__":
    sys.exit(main())
