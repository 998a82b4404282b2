"""MNN's converter and CPU back end, at high precision."""

import os
from importlib.metadata import version

# The native converter is called directly, since importing MNN.tools runs pip and posts logs.
import _tools
import MNN
import numpy as np
from resident import Array, Inputs, Request, Run, per_shapes, serve

expr = MNN.expr


def to_variable(array: Array) -> object:
    """MNN has no 64-bit types and no bool."""
    if array.dtype.kind == "f":
        data, dtype = array.astype(np.float32, order="C"), expr.float
    elif array.dtype == np.uint8:
        data, dtype = array.copy(order="C"), expr.uint8
    else:
        data, dtype = array.astype(np.int32, order="C"), expr.int
    return expr.const(data, list(array.shape), expr.NCHW, dtype)


def load(request: Request) -> Run:
    converted = request.scratch.absolute() / "model.mnn"
    files = ["--modelFile", os.path.abspath(request.model), "--MNNModel", str(converted)]
    # The converter keeps a file in the current folder, and leaves it there if it crashes.
    before = os.getcwd()
    os.chdir(request.scratch)
    try:
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--bizCode", "modelrepo", *files])
    finally:
        os.chdir(before)
    if not converted.exists():
        raise RuntimeError("its converter wrote no model")
    module = MNN.nn.load_module_from_file(
        str(converted),
        request.input_names,
        request.output_names,
        precision_mode=expr.PrecisionMode.High,
    )

    def run(inputs: Inputs) -> list[Array]:
        results = module.onForward([to_variable(inputs[name]) for name in request.input_names])
        outputs = []
        for result, dtype in zip(results, request.output_dtypes, strict=False):
            plain = expr.convert(result, expr.NCHW)  # from NC4HW4
            array = np.array(plain.read()).reshape(plain.shape)
            outputs.append(array.astype(np.sctypeDict.get(dtype, array.dtype)))
        return outputs

    return run


serve(version("mnn"), load, per_shapes)
