"""LiteRT with its default delegate, or as litert-reference with its reference kernels."""

import sys
from importlib.metadata import version
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.schema_py_generated import Model
from resident import Array, Inputs, Request, Run, per_request, serve

KERNELS = OpResolverType.BUILTIN_REF if sys.argv[1] == "litert-reference" else OpResolverType.AUTO


def first_subgraph(interpreter: Interpreter, request: Request) -> Run:
    # Names need not be unique in the file, so tensors go by position.
    slots = [detail["index"] for detail in interpreter.get_input_details()]
    allocated: list[tuple[int, ...]] | None = None

    def run(inputs: Inputs) -> list[Array]:
        nonlocal allocated
        given = dict(zip(slots, (inputs[name] for name in request.input_names), strict=True))
        shapes = [array.shape for array in given.values()]
        if shapes != allocated:
            for slot, array in given.items():
                interpreter.resize_tensor_input(slot, array.shape)
            interpreter.allocate_tensors()
            allocated = shapes
        for slot, array in given.items():
            interpreter.set_tensor(slot, array)
        interpreter.invoke()
        return [interpreter.get_tensor(slot["index"]) for slot in interpreter.get_output_details()]

    return run


def signature(interpreter: Interpreter, request: Request) -> Run:
    """A signature has names of its own for the tensors of its subgraph."""
    runner = interpreter.get_signature_runner(request.signature)
    model = Model.GetRootAs(Path(request.model).read_bytes())
    defined = (model.SignatureDefs(i) for i in range(model.SignatureDefsLength()))
    index = next(
        d.SubgraphIndex() for d in defined if d.SignatureKey().decode() == request.signature
    )
    subgraph = model.Subgraphs(index)
    given = {detail["index"]: name for name, detail in runner.get_input_details().items()}
    taken = {detail["index"]: name for name, detail in runner.get_output_details().items()}

    def run(inputs: Inputs) -> list[Array | None]:
        names = enumerate(request.input_names)
        outputs = runner(**{given[subgraph.Inputs(k)]: inputs[name] for k, name in names})
        return [
            outputs.get(taken.get(subgraph.Outputs(k))) for k in range(subgraph.OutputsLength())
        ]

    return run


def load(request: Request) -> Run:
    interpreter = Interpreter(model_path=request.model, experimental_op_resolver_type=KERNELS)
    return (signature if request.signature else first_subgraph)(interpreter, request)


serve(version("ai-edge-litert"), load, per_request)
