"""Makes another form of a float32 ONNX model, with ONNX Runtime's own tools.

Usage: engine_forms.py FORM MODEL INPUTS OUT
"""

import logging
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

Feed = dict[str, np.ndarray]


class OneCase(quantization.CalibrationDataReader):
    def __init__(self, feed: Feed) -> None:
        self.cases = iter([feed])

    def get_next(self) -> Feed | None:
        return next(self.cases, None)


def static(form: quantization.QuantFormat, model: onnx.ModelProto, feed: Feed, out: Path) -> None:
    """uint8 activations and int8 weights, which is what ONNX Runtime is fastest at on x86."""
    quantization.quantize_static(
        model,
        out,
        OneCase(feed),
        quant_format=form,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def dynamic(model: onnx.ModelProto, _: Feed, out: Path) -> None:
    quantization.quantize_dynamic(model, out, op_types_to_quantize=["MatMul", "LSTM"])


def float16(model: onnx.ModelProto, _: Feed, out: Path) -> None:
    model = convert_float_to_float16(model, keep_io_types=True)
    # The converter appends its casts, wherever they belong.
    quantiser_model = quantization.onnx_model.ONNXModel(model)
    quantiser_model.topological_sort()
    onnx.save(quantiser_model.model, out)


def in_branch(model: onnx.ModelProto, feed: Feed, out: Path) -> None:
    """Moves all nodes into a branch of an If, which is taken unless an input is enormous."""
    graph = model.graph
    names = [output.name for output in graph.output]
    untaken = [
        helper.make_node("Constant", [], [f"if.no_{name}"], value_floats=[0.0]) for name in names
    ]
    graph.node.extend(helper.make_node("Identity", [name], [f"if.{name}"]) for name in names)

    def branch(nodes: list[onnx.NodeProto], prefix: str) -> onnx.GraphProto:
        outputs = [
            helper.make_tensor_value_info(prefix + name, onnx.TensorProto.FLOAT, None)
            for name in names
        ]
        return helper.make_graph(nodes, prefix, [], outputs)

    nodes = [
        helper.make_node("Cast", [next(iter(feed))], ["if.input"], to=onnx.TensorProto.FLOAT),
        helper.make_node("ReduceMax", ["if.input"], ["if.largest"], keepdims=0),
        helper.make_node("Constant", [], ["if.limit"], value_float=1e30),
        helper.make_node("Less", ["if.largest", "if.limit"], ["if.condition"]),
        helper.make_node(
            "If",
            ["if.condition"],
            names,
            then_branch=branch(list(graph.node), "if."),
            else_branch=branch(untaken, "if.no_"),
        ),
    ]
    del graph.node[:]
    del graph.value_info[:]
    graph.node.extend(nodes)
    onnx.save(model, out)


FORMS: dict[str, Callable[[onnx.ModelProto, Feed, Path], None]] = {
    "qdq": partial(static, quantization.QuantFormat.QDQ),
    "qoperator": partial(static, quantization.QuantFormat.QOperator),
    "dynamic": dynamic,
    "float16": float16,
    "if": in_branch,
}


def suits(form: str, model: onnx.ModelProto) -> bool:
    """Convolutional networks are quantised statically and others dynamically, as is advised."""
    ops = [node.op_type for node in model.graph.node]
    convolutional = ops.count("Conv") > ops.count("MatMul")
    return form in ("float16", "if") or convolutional == (form != "dynamic")


def main(form: str, source: str, inputs: str, out: str) -> None:
    """Leaves an empty file if the form does not suit the model."""
    logging.disable(logging.WARNING)
    model = onnx.load(source)
    arrays = np.load(inputs)
    partial_file = Path(out).with_suffix(".part")
    partial_file.write_bytes(b"")
    if suits(form, model):
        FORMS[form](model, {i.name: arrays[i.name] for i in model.graph.input}, partial_file)
    partial_file.rename(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
