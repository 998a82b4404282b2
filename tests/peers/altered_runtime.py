"""ONNX Runtime with a planted flaw, as a resident runner.

usage: altered_runtime.py float16 | bfloat16 | half-scaled NAME FACTOR | scaled NAME FACTOR
                          | forgets PREFIX REQUEST

The first two round every input, weight and result to that type. The next two multiply the first
half, or all, of the initializer NAME, in whichever part of the model they are given. The last takes
zeros for the inputs whose names start with PREFIX, in one request, counted from 0.
"""

import functools
import sys

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def narrow(model: onnx.ModelProto, to: int) -> None:
    graph = model.graph
    known = onnx.shape_inference.infer_shapes(model).graph
    floats = {t.name for t in graph.initializer if t.data_type == TensorProto.FLOAT} | {
        value.name
        for value in (*known.input, *known.value_info, *known.output)
        if value.type.tensor_type.elem_type == TensorProto.FLOAT
    }

    def rounding(source: str, result: str) -> list[onnx.NodeProto]:
        return [
            helper.make_node("Cast", [source], [f"{source}/narrow"], to=to),
            helper.make_node("Cast", [f"{source}/narrow"], [result], to=TensorProto.FLOAT),
        ]

    given = floats & {value.name for value in (*graph.input, *graph.initializer)}
    nodes = [node for name in sorted(given) for node in rounding(name, f"{name}/rounded")]
    for node in graph.node:
        node.input[:] = [f"{name}/rounded" if name in given else name for name in node.input]
        # A Constant may be a parameter, such as the scales of a Resize.
        results = [] if node.op_type == "Constant" else [n for n in node.output if n in floats]
        node.output[:] = [f"{name}/wide" if name in results else name for name in node.output]
        nodes += [node, *(n for name in results for n in rounding(f"{name}/wide", name))]
    graph.CopyFrom(helper.make_graph(nodes, "g", graph.input, graph.output, graph.initializer))


def scale(model: onnx.ModelProto, name: str, factor: float, only_half: bool) -> None:
    for tensor in model.graph.initializer:
        if tensor.name == name:
            values = numpy_helper.to_array(tensor).copy()
            values.reshape(-1)[: values.size // 2 if only_half else None] *= factor
            tensor.CopyFrom(numpy_helper.from_array(values, name))


@functools.lru_cache(maxsize=1)
def load(flaw: tuple[str, ...], model_path: str) -> onnxruntime.InferenceSession:
    model = onnx.load(model_path)
    if flaw[0].endswith("scaled"):
        scale(model, flaw[1], float(flaw[2]), flaw[0] == "half-scaled")
    elif flaw[0].endswith("float16"):
        narrow(model, TensorProto.FLOAT16 if flaw[0] == "float16" else TensorProto.BFLOAT16)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(flaw: tuple[str, ...], request: int, model_path: str, inputs: str, outputs: str) -> None:
    session = load(flaw, model_path)
    feed = dict(np.load(inputs))
    if flaw[0] == "forgets" and request == int(flaw[2]):
        feed |= {name: np.zeros_like(x) for name, x in feed.items() if name.startswith(flaw[1])}
    names = [output.name for output in session.get_outputs()]
    np.savez(outputs, **dict(zip(names, session.run(None, feed), strict=True)))


if __name__ == "__main__":
    print("modelrepo: ready", flush=True)
    for number, line in enumerate(sys.stdin):
        run(tuple(sys.argv[1:]), number, *line.split("\t")[:3])
        print("modelrepo: ok", flush=True)
