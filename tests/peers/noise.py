"""Prints the table of noise ratios in docs/noise.md, and exits 1 if a verdict is not as it says.

usage: noise.py MODELREPO FOLDER [NAME...]

FOLDER is as for `make bench`: NAME.legacy.onnx, with PyTorch's inputs and outputs in NAME.npz.
"""

import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

Case = dict[str, Any]
UNSATURATED = "session.x64quantprecision=1"
PASSES = ("identical", "rounding")
PRODUCTS = ("Conv", "MatMul", "Gemm")


class Table:
    def __init__(self, program: str) -> None:
        self.program = program
        self.rows: dict[str, list[tuple[float, bool]]] = defaultdict(list)

    def add(
        self, row: str, verdicts: tuple[str, ...], *words: str | Path, **fields: object
    ) -> None:
        """The case is as expected if it has one of the verdicts and these fields of the JSON."""
        self.record(row, words[0], self.verify(*words), verdicts, fields)

    def verify(self, *words: str | Path) -> Case:
        command = [self.program, "verify", "--json", *map(str, words)]
        environment = os.environ | {"MODELREPO_PYTHON": sys.executable}
        ran = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False)
        answer = json.loads(ran.stdout)
        return answer["cases"][0] if answer.get("cases") else answer

    def record(
        self, row: str, model: str | Path, case: Case, verdicts: tuple[str, ...], fields: Case
    ) -> None:
        wanted = ({"culprit": None} | fields).items()
        right = case.get("verdict") in verdicts and all(case[key] == x for key, x in wanted)
        self.rows[row].append((float(case.get("noise_ratio") or 0), right))
        details = [case.get(key) for key in ("verdict", "noise_ratio", "notes", "error")]
        print("ok  " if right else "FAIL", Path(model).name, row, *details, file=sys.stderr)

    def show(self) -> bool:
        print("| The other side | Cases | As expected | Noise ratio |\n|---|--:|--:|---|")
        for row, cases in self.rows.items():
            ratios = [float(f"{ratio:.2g}") for ratio, _ in cases]
            right = sum(right for _, right in cases)
            print(f"| {row} | {len(cases)} | {right} | {min(ratios):,g} to {max(ratios):,g} |")
        return all(right for cases in self.rows.values() for _, right in cases)


def altered(*flaw: str) -> tuple[str, ...]:
    runner = Path(__file__).with_name("altered_runtime.py")
    return "--resident", "--runner", shlex.join([sys.executable, str(runner), *flaw])


def some_layers(graph: onnx.GraphProto, weights: set[str]) -> list[onnx.NodeProto]:
    """The first and last product with a weight, and two others."""
    first, *rest = (n for n in graph.node if n.op_type in PRODUCTS and n.input[1] in weights)
    return [first, *random.Random(0).sample(rest[:-1], min(2, len(rest[:-1]))), *rest[-1:]]


def try_faults(table: Table, model: Path, arrays: Path) -> None:
    graph = onnx.load(model).graph
    for layer in some_layers(graph, {tensor.name for tensor in graph.initializer}):
        flaw = altered("half-scaled", layer.input[1], "1.01")
        row = "Half of one layer's weights 1% too large"
        table.add(row, ("wrong",), model, "--inputs", arrays, *flaw, culprit=layer.name)


def try_floats(table: Table, model: Path, arrays: Path) -> None:
    given = (model, "--inputs", arrays)
    table.add("PyTorch's outputs", PASSES, *given, "--outputs", arrays)
    table.add("ONNX Runtime", PASSES, *given, "--runtime", "onnxruntime")
    table.add("OpenVINO", PASSES, *given, "--runtime", "openvino")
    half = (*given, *altered("float16"))
    table.add("Everything rounded to float16", ("reduced-precision",), *half)
    table.add("The same, with `--precision float16`", PASSES, *half, "--precision", "float16")


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, model: Path, arrays: Path) -> None:
        names = [value.name for value in onnx.load(model).graph.input]
        self.samples = iter([{name: np.load(arrays)[name] for name in names}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.samples, None)


def try_int8(table: Table, row: str, model: Path, arrays: Path) -> None:
    given = (model, "--inputs", arrays, "--runtime", "onnxruntime")
    table.add(f"ONNX Runtime, {row}", PASSES, *given, "--runtime-option", UNSATURATED)
    case = table.verify(*given)
    if UNSATURATED in (case.get("notes") or ""):
        table.record(f"Saturating {row}, named as such", model, case, ("wrong",), {})
    else:
        table.record(f"ONNX Runtime, {row}", model, case, PASSES, {})


def try_quantised(table: Table, model: Path, arrays: Path, quantised: Path) -> None:
    if "minilm" in model.name:
        quantization.quantize_dynamic(model, quantised)
        try_int8(table, "dynamic int8", quantised, arrays)
    if "resnet" in model.name:
        quantization.quantize_static(model, quantised, OneSample(model, arrays), per_channel=True)
        try_int8(table, "QDQ int8", quantised, arrays)
        graph = onnx.load(quantised).graph
        scales = {n.output[0]: n.input[1] for n in graph.node if n.op_type == "DequantizeLinear"}
        for layer in some_layers(graph, set(scales)):
            flaw = altered("scaled", scales[layer.input[1]], "2")
            row = "QDQ int8, one layer's weight scales doubled"
            table.add(row, ("wrong",), quantised, "--inputs", arrays, *flaw, culprit=layer.name)


def main() -> int:
    table = Table(sys.argv[1])
    folder = Path(sys.argv[2])
    for name in sys.argv[3:] or sorted(path.stem for path in folder.glob("*.npz")):
        model, arrays = folder / f"{name}.legacy.onnx", folder / f"{name}.npz"
        try_floats(table, model, arrays)
        try_faults(table, model, arrays)
        with tempfile.TemporaryDirectory() as scratch:
            try_quantised(table, model, arrays, Path(scratch, f"{name}.int8.onnx"))
    return 0 if table.rows and table.show() else 1


if __name__ == "__main__":
    sys.exit(main())
