"""Reproduces a hunt's findings with nothing of modelrepo, each in a process of its own.

A finding holds if ONNX's checker accepts its model, ONNX's reference implementation or ONNX Runtime
gives its outputs, and the runtime crashes, throws or is off by 1% of an output's largest value.

usage: reproduce.py mnn|opencv|openvino|tract|onnxruntime FOLDER...
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

Arrays = dict[str, np.ndarray]
RIGHT = 10


def run_mnn(model: str, inputs: Arrays, outputs: list[str]) -> list:
    import _tools  # importing MNN.tools would run pip and post logs
    import MNN

    expr = MNN.expr
    with tempfile.NamedTemporaryFile(suffix=".mnn") as file:
        options = ["-f", "ONNX", "--bizCode", "x", "--modelFile", model, "--MNNModel", file.name]
        _tools.mnnconvert(["mnnconvert", *options])
        net = MNN.nn.load_module_from_file(file.name, list(inputs), outputs)
    reals, whole = (np.float32, expr.float), (np.int32, expr.int)
    kinds = [(x, *(reals if x.dtype.kind == "f" else whole)) for x in inputs.values()]
    given = [expr.const(x.astype(to), list(x.shape), expr.NCHW, as_) for x, to, as_ in kinds]
    results = [expr.convert(y, expr.NCHW) for y in net.onForward(given)]
    return [np.array(y.read()) for y in results]


def run_opencv(model: str, inputs: Arrays, outputs: list[str]) -> list:
    import cv2

    net = cv2.dnn.readNetFromONNX(model)
    for name, x in inputs.items():
        net.setInput(cv2.Mat(x, wrap_channels=False), name)
    return list(net.forward(outputs))


def run_openvino(model: str, inputs: Arrays, _: list[str]) -> list:
    sys.modules["openvino_telemetry"] = None
    import openvino

    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    call = compiled.create_infer_request()
    call.infer(list(inputs.values()))
    return [y.data.copy() for y in call.output_tensors]


def run_tract(model: str, inputs: Arrays, _: list[str]) -> list:
    import tract

    runnable = tract.onnx().load(model).into_model().into_runnable()
    return [y.to_numpy().copy() for y in runnable.run(list(inputs.values()))]


def run_onnxruntime(model: str, inputs: Arrays, outputs: list[str], optimise: bool = True) -> list:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options).run(outputs, inputs)


def run_unoptimised(model: str, inputs: Arrays, outputs: list[str]) -> list:
    return run_onnxruntime(model, inputs, outputs, optimise=False)


def run_reference(model: str, inputs: Arrays, outputs: list[str]) -> list:
    return ReferenceEvaluator(model).run(outputs, inputs)


def read(folder: Path, side: str) -> Arrays:
    count = len(list(folder.glob(f"test_data_set_0/{side}_*.pb")))
    tensors = [onnx.load_tensor(folder / f"test_data_set_0/{side}_{k}.pb") for k in range(count)]
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


def close(got: np.ndarray | None, want: np.ndarray) -> bool:
    if got is None or np.size(got) != want.size:
        return False
    want = want.astype(float).ravel()
    return np.abs(np.ravel(got).astype(float) - want).max() <= 0.01 * np.abs(want).max()


def is_right(runtime: str, folder: Path) -> bool:
    if (child := os.fork()) == 0:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        right = False
        try:
            expected = read(folder, "output")
            run = globals()[f"run_{runtime}"]
            actual = run(str(folder / "model.onnx"), read(folder, "input"), list(expected))
            right = all(close(*pair) for pair in zip(actual, expected.values(), strict=True))
        except ImportError:
            right = True  # which shows no bug
        finally:
            os._exit(RIGHT if right else 0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == RIGHT


def doubt(runtime: str, folder: Path) -> str | None:
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    if not (is_right("unoptimised", folder) or is_right("reference", folder)):
        return "nothing else gives its outputs"
    return "the runtime is right" if is_right(runtime, folder) else None


doubts = {folder: doubt(sys.argv[1], Path(folder)) for folder in sys.argv[2:]}
for folder, reason in doubts.items():
    if reason:
        print(f"{folder}: {reason}")
print(f"{list(doubts.values()).count(None)} of {len(doubts)} reproduce")
sys.exit(any(doubts.values()))
