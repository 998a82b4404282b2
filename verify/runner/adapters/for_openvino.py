"""OpenVINO's CPU plugin in float32. Options are properties of the compiled model."""

import sys

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it would report the import

import openvino  # noqa: E402
from resident import Array, Inputs, Request, Run, serve  # noqa: E402

CORE = openvino.Core()


def load(request: Request) -> Run:
    # Left to itself, it computes in bfloat16 on CPUs that have that.
    properties = {"INFERENCE_PRECISION_HINT": "f32"} | request.options
    model = CORE.read_model(request.model)
    # It renames a tensor when it drops a node, so tensors go by position, unless it has dropped
    # an input that nothing reads.
    names = request.input_names
    if len(names) != len(model.inputs):
        names = [name for name in names if any(name in port.names for port in model.inputs)]
    compiled = CORE.compile_model(model, "CPU", properties)

    def run(inputs: Inputs) -> list[Array]:
        call = compiled.create_infer_request()
        call.infer([inputs[name] for name in names])
        return [tensor.data.copy() for tensor in call.output_tensors]

    return run


serve(openvino.__version__.split("-")[0], load, takes_options=True)
