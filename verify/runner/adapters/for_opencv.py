"""OpenCV's dnn module."""

import cv2
from resident import Array, Inputs, Request, Run, per_shapes, serve


def load(request: Request) -> Run:
    net = cv2.dnn.readNetFromONNX(request.model)

    def run(inputs: Inputs) -> list[Array | None]:
        for name, array in inputs.items():
            # The last axis of a bare array would be taken for colour channels.
            blob = cv2.Mat(array, wrap_channels=False)  # type: ignore[no-untyped-call]
            net.setInput(blob, name)
        return list(net.forward(request.output_names))

    return run


serve(cv2.__version__, load, per_shapes)
