"""The part of the engine benchmark that needs NumPy and ONNX Runtime.

Each call is a process of its own, so that ONNX Runtime starts as cold as modelrepo does and its
threads are gone when modelrepo is timed. It prints one JSON value.
"""

import json
import sys
import time

import numpy as np
import onnxruntime as ort


def open_session(model: str, threads: int, optimise: bool = True) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    levels = ort.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimise else levels.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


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
    if any(got[name].shape != want[name].shape for name in got):
        return float("inf")
    return float(np.max([np.abs(got[n] - want[n]).max() / np.abs(want[n]).max() for n in got]))


def measure(model: str, inputs: str, threads: str, runs: str, outputs: str) -> dict[str, float]:
    feed = dict(np.load(inputs))
    start = time.perf_counter()
    session = open_session(model, int(threads))
    results = session.run(None, feed)
    cold = time.perf_counter() - start
    warm = []
    for _ in range(int(runs)):
        start = time.perf_counter()
        session.run(None, feed)
        warm.append(time.perf_counter() - start)
    np.savez(outputs, **{o.name: r for o, r in zip(session.get_outputs(), results, strict=True)})
    return {"cold_ms": cold * 1e3, "min_ms": min(warm) * 1e3}


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (split, resize, error, measure)}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
