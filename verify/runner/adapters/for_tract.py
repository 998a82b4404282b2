"""tract, with its optimiser."""

import os

import tract
from resident import Array, Request, Run, per_shapes, serve

os.environ["RUST_BACKTRACE"] = "0"  # a backtrace would bury the message


def fact(array: Array) -> str:
    dtype = "bool" if array.dtype.kind == "b" else f"{array.dtype.kind}{8 * array.itemsize}"
    return ",".join([*map(str, array.shape), dtype])


def load(request: Request) -> Run:
    # It names an output after its node, so tensors go by position.
    model = tract.onnx().load(request.model)
    names = request.input_names
    for k, name in enumerate(names):
        model.set_input_fact(k, fact(request.inputs[name]))
    for k in range(model.output_count()):
        model.set_output_fact(k, None)
    runnable = model.into_model().into_runnable()
    return lambda inputs: [y.to_numpy().copy() for y in runnable.run([inputs[n] for n in names])]


serve(tract.version(), load, per_shapes)
