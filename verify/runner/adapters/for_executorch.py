"""ExecuTorch's runtime, with the kernels and back ends of its Python package."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.runtime import Runtime
from resident import Array, Inputs, Request, Run, per_request, serve


def position(name: str) -> int:
    """Inputs and outputs are named input_K and output_K."""
    return int(name.rpartition("_")[2])


def stored_methods(path: str) -> dict[str, Any]:
    """In the file's order. This is slow, but the runtime tells neither that nor any value."""
    plans = deserialize_pte_binary(Path(path).read_bytes()).program.execution_plan
    return {plan.name: plan for plan in plans}


def frozen_inputs(path: str, method: str) -> list[Any]:
    """The runtime wants inputs that are no tensors too, with the values that the file holds."""
    plan = stored_methods(path)[method]
    return [next(iter(vars(plan.values[index].val).values()), None) for index in plan.inputs]


def load(request: Request) -> Run:
    program = Runtime.get().load_program(request.model)
    name = request.signature or "forward"
    if not request.signature and name not in program.method_names:
        name = next(iter(stored_methods(request.model)))
    method = program.load_method(name)
    count = method.metadata.num_inputs()
    all_given = count == len(request.input_names)
    arguments = [None] * count if all_given else frozen_inputs(request.model, name)

    def run(inputs: Inputs) -> list[Array]:
        for key, array in inputs.items():
            arguments[position(key)] = torch.tensor(array)
        outputs = method.execute(arguments)
        return [np.asarray(outputs[position(key)]).copy() for key in request.output_names]

    return run


serve(version("executorch"), load, per_request)
