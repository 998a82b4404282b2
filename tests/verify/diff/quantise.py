"""Writes a small network, samples, and the forms that ONNX Runtime's quantiser gives it.

expected.json gets the accuracy of each form, from ONNX Runtime's outputs and NumPy's sums.
"""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from onnx import numpy_helper
from onnxruntime import quantization

GRAPH = """<ir_version: 9, opset_import: ["" : 17]>
net (float[1,3,8,8] x) => (float[1,10] y) {
    [first] a = Conv<pads=[1,1,1,1]>(x, w1)
    [relu1] b = Relu(a)
    [second] c = Conv<pads=[1,1,1,1]>(b, w2)
    [relu2] d = Relu(c)
    [third] e = Conv<pads=[1,1,1,1]>(d, w3)
    [flatten] f = Flatten(e)
    [last] y = MatMul(f, w4)
}"""
SHAPES = {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "w3": (4, 8, 3, 3), "w4": (256, 10)}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples: list[np.ndarray]) -> None:
        self.left = iter(samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"x": x} for x in self.left), None)


def outputs(path: str, samples: list[np.ndarray]) -> np.ndarray:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(path, options)
    return np.concatenate([session.run(None, {"x": x})[0] for x in samples]).astype(np.float64)


def spoil(form: str, weight: str, *, rename: bool = False) -> None:
    """Makes the scale of one weight 30% too large."""
    model = onnx.load(f"{form}.onnx")
    scale = next(t for t in model.graph.initializer if t.name == f"{weight}_scale")
    wrong = numpy_helper.to_array(scale) * np.float32(1.3)
    scale.CopyFrom(numpy_helper.from_array(np.asarray(wrong), scale.name))
    inner = {name for node in model.graph.node for name in node.output if rename} - {"y"}
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [f"other/{name}" if name in inner else name for name in names]
    del model.graph.value_info[:]
    onnx.save(model, f"{form}.{weight}{'.renamed' if rename else ''}.onnx")


def main() -> None:
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model(GRAPH)
    for name, shape in SHAPES.items():
        weight = (rng.standard_normal(shape) / 5).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    onnx.save(model, "float.onnx")
    samples = [rng.standard_normal((1, 3, 8, 8)).astype(np.float32) for _ in range(40)]
    Path("samples").mkdir()
    for number, x in enumerate(samples):
        np.save(f"samples/{number}.npy", x)

    formats = quantization.QuantFormat
    unsigned = quantization.QuantType.QUInt8
    for form, layout in (("qdq", formats.QDQ), ("operators", formats.QOperator)):
        quantization.quantize_static(
            "float.onnx",
            f"{form}.onnx",
            Samples(samples),
            quant_format=layout,
            activation_type=unsigned,
            weight_type=unsigned,
        )
    quantization.quantize_dynamic("float.onnx", "dynamic.onnx", weight_type=unsigned)
    for weight in SHAPES:
        for form in ("qdq", "operators", "dynamic"):
            spoil(form, weight)
        spoil("qdq", weight, rename=True)

    a = outputs("float.onnx", samples)
    expected = {}
    for form in ("qdq", "operators", "dynamic"):
        b = outputs(f"{form}.onnx", samples)
        expected[form] = {
            "sqnr_db": 10 * np.log10((a**2).sum() / ((a - b) ** 2).sum()),
            "cosine": (a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b),
            "top1_agreement": (a.argmax(1) == b.argmax(1)).mean(),
        }
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main()
