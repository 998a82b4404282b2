"""The part of the engine benchmark that needs NumPy, ONNX Runtime and LiteRT.

Each call is a process of its own, so that the peer starts as cold as modelrepo does and its threads
are gone when modelrepo is timed. It prints one JSON value.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Arrays = dict[str, np.ndarray]
# Runs the model, and returns a function that reads the outputs.
Run = Callable[[], Callable[[], Arrays]]


def open_session(model: str, threads: int, optimise: bool = True) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    levels = ort.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimise else levels.ORT_DISABLE_ALL
    # Without this, sums of 8-bit products saturate on x86 CPUs that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnx_runner(model: str, threads: int, feed: Arrays) -> Run:
    session = open_session(model, threads)
    names = [output.name for output in session.get_outputs()]

    def run() -> Callable[[], Arrays]:
        results = session.run(names, feed)
        return lambda: dict(zip(names, results, strict=True))

    return run


def litert_runner(model: str, threads: int, feed: Arrays) -> Run:
    """With the default delegate, which is XNNPACK."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model, num_threads=threads)
    inputs = [(i["index"], feed[i["name"]]) for i in interpreter.get_input_details()]
    for index, array in inputs:
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()

    def outputs() -> Arrays:
        details = interpreter.get_output_details()
        return {output["name"]: interpreter.get_tensor(output["index"]) for output in details}

    def run() -> Callable[[], Arrays]:
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return outputs

    return run


def arithmetic(model: str) -> str:
    """Whether a TFLite file computes in "float", in "integer" or, as a "hybrid", in both."""
    from ai_edge_litert import schema_py_generated as schema

    with open(model, "rb") as file:
        graph = schema.Model.GetRootAs(file.read()).Subgraphs(0)
    narrow = {schema.TensorType.INT8, schema.TensorType.UINT8, schema.TensorType.INT16}
    nodes = [graph.Operators(i) for i in range(graph.OperatorsLength())]
    results = [graph.Tensors(node.Outputs(0)) for node in nodes if node.OutputsLength()]
    if 4 * sum(tensor.Type() in narrow for tensor in results) > len(results):
        return "integer"
    tensors = (graph.Tensors(i) for i in range(graph.TensorsLength()))
    return "hybrid" if any(tensor.Type() in narrow for tensor in tensors) else "float"


def split(model: str, both: str, inputs: str) -> None:
    """Writes the arrays of `both` that are the model's inputs."""
    arrays = np.load(both)
    np.savez(inputs, **{i.name: arrays[i.name] for i in open_session(model, 1, False).get_inputs()})


def resize(model: str, inputs: str, resized: str, expected: str) -> bool:
    """If the model has open dimensions, writes inputs of batch 3 and length 17, and the outputs."""
    session = open_session(model, 1)
    arrays = np.load(inputs)
    if all(isinstance(dim, int) for i in session.get_inputs() for dim in i.shape):
        return False
    feed = {}
    for i in session.get_inputs():
        shape = [d if isinstance(d, int) else 17 if axis else 3 for axis, d in enumerate(i.shape)]
        feed[i.name] = np.resize(arrays[i.name][..., ::-1], shape)
    names = [output.name for output in session.get_outputs()]
    np.savez(resized, **feed)
    np.savez(expected, **dict(zip(names, session.run(names, feed), strict=True)))
    return True


def error(actual: str, expected: str) -> float:
    """The largest difference in any output, as a part of that output's largest value."""
    got, want = np.load(actual), np.load(expected)
    if not got.files or any(got[name].shape != want[name].shape for name in got):
        return float("inf")
    pairs = [(got[name].astype(np.float64), want[name].astype(np.float64)) for name in got]
    return float(np.max([np.abs(a - b).max() / (np.abs(b).max() or 1) for a, b in pairs]))


def measure(model: str, inputs: str, threads: str, seconds: str, outputs: str) -> dict[str, float]:
    """Writes the outputs of the first run, and then runs for about that many seconds."""
    feed = dict(np.load(inputs))
    is_onnx = model.endswith(".onnx")
    __import__("onnxruntime" if is_onnx else "ai_edge_litert.interpreter")
    start, cpu_start = time.perf_counter(), time.process_time()
    run = (onnx_runner if is_onnx else litert_runner)(model, int(threads), feed)
    results = run()()
    cold, cold_cpu = time.perf_counter() - start, time.process_time() - cpu_start
    warm: list[float] = []
    warm_cpu: list[float] = []
    end = time.process_time() + float(seconds) * int(threads)
    while len(warm) < 4 or time.process_time() < end:
        cpu_start, start = time.process_time(), time.perf_counter()
        run()
        warm.append(time.perf_counter() - start)
        warm_cpu.append(time.process_time() - cpu_start)
    np.savez(outputs, **results)
    return {
        "runs": len(warm),
        "cold_ms": cold * 1e3,
        "cold_cpu_ms": cold_cpu * 1e3,
        "min_ms": min(warm) * 1e3,
        "min_cpu_ms": min(warm_cpu) * 1e3,
    }


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (arithmetic, split, resize, error, measure)}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
