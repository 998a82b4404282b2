"""LiteRT with its default delegate, or as litert-reference with its reference kernels."""

import sys
from importlib.metadata import version

from ai_edge_litert.interpreter import Interpreter, OpResolverType
from resident import Array, Inputs, Request, Run, per_request, serve

KERNELS = OpResolverType.BUILTIN_REF if sys.argv[1] == "litert-reference" else OpResolverType.AUTO


def load(request: Request) -> Run:
    interpreter = Interpreter(model_path=request.model, experimental_op_resolver_type=KERNELS)
    # Names need not be unique in the file, so tensors go by position.
    slots = dict(zip(request.input_names, interpreter.get_input_details(), strict=True))
    for name, slot in slots.items():
        if request.inputs[name].shape != tuple(slot["shape"]):
            interpreter.resize_tensor_input(slot["index"], request.inputs[name].shape)
    interpreter.allocate_tensors()

    def run(inputs: Inputs) -> list[Array]:
        for name, slot in slots.items():
            interpreter.set_tensor(slot["index"], inputs[name])
        interpreter.invoke()
        return [interpreter.get_tensor(slot["index"]) for slot in interpreter.get_output_details()]

    return run


serve(version("ai-edge-litert"), load, per_request)
