"""ONNX Runtime's CPU provider. Options are entries of the session's configuration."""

import onnxruntime
from resident import Request, Run, serve


def load(request: Request) -> Run:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors come as exceptions too
    for key, value in request.options.items():
        options.add_session_config_entry(key, value)
    session = onnxruntime.InferenceSession(request.model, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


serve(onnxruntime.__version__, load, takes_options=True)
