"""Holds the operators that ONNX Runtime's quantiser writes to ONNX Runtime, on seeded codes.

Usage: quantised_nodes.py MODELREPO
"""

import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

rng = np.random.default_rng(0)
Node = tuple[str, list[Any], dict[str, Any]]


def codes(dtype: type, *shape: int) -> np.ndarray:
    return rng.integers(0, 256, shape).astype(dtype)


def reals(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape).astype(np.float32)


def scales(about: float, *shape: int) -> np.ndarray:
    return np.asarray(rng.uniform(about, 1.5 * about, shape), np.float32)


def nodes(dtype: type) -> Iterator[Node]:
    def to(scale: float = 0.03) -> list[np.ndarray]:
        return [scales(scale), rng.integers(-40, 40, ()).astype(dtype) + middle]

    def tensor(*shape: int) -> list[np.ndarray]:
        return [codes(dtype, *shape), *to()]

    middle = np.array(128 if dtype is np.uint8 else 0, dtype)
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    yield "QLinearAdd", [*tensor(2, 9, 40), *tensor(9, 1), *to()], {}
    yield "QLinearAdd", [*tensor(30), *tensor(30), scales(0.05)], {}
    yield "QLinearMul", [*tensor(2, 9, 40), *tensor(2, 9, 40), *to()], {}
    yield "QLinearSigmoid", [*tensor(300), *to(0.005)], {}
    yield "QLinearLeakyRelu", [*tensor(300), *to()], {"alpha": 0.2}
    for opset in (12, 13):
        whole_range = [np.float32(1 / 256), np.array(np.iinfo(dtype).min, dtype)]
        yield "QLinearSoftmax", [*tensor(2, 3, 4), *whole_range], {"axis": 1, "opset": opset}
    for last in (0, 1):
        yield "QLinearAveragePool", [*tensor(2, 6, 7, 5), *to()], {**window, "channels_last": last}
        yield "QLinearGlobalAveragePool", [*tensor(2, 6, 7, 5), *to()], {"channels_last": last}
    yield "QLinearConcat", [*to(), *tensor(2, 3, 9), *tensor(2, 5, 9)], {"axis": -2}
    yield "QLinearWhere", [reals(7, 9) > 0, *tensor(7, 9), *tensor(9), *to()], {}

    def seven_bits(*shape: int) -> np.ndarray:
        """With more, the runtime's products of uint8 and int8 saturate on some CPUs."""
        return codes(dtype, *shape) // (2 if dtype is np.int8 else 1)

    weights = [codes(np.int8, 19, 33) // 2, scales(0.01, 19), np.zeros(19, np.int8)]
    bias = rng.integers(-9999, 9999, 19).astype(np.int32)
    yield "QGemm", [*tensor(5, 33), *weights, bias, *to(0.2)], {"transB": 1, "alpha": 0.5}
    yield "QGemm", [*tensor(33, 5), seven_bits(33, 19), *to()], {"transA": 1}
    matrix = [seven_bits(33, 19), scales(0.01, 19), seven_bits(19)]
    yield "DynamicQuantizeMatMul", [reals(2, 5, 33), *matrix, reals(19)], {}
    a = [codes(np.uint8, 2, 5, 33), scales(0.03), codes(np.uint8)]
    yield "MatMulIntegerToFloat", [x for pair in zip(a, matrix, strict=True) for x in pair], {}
    for shape in ((2,), (2, 24)):
        lstm = [reals(5, 3, 7), seven_bits(2, 7, 24), seven_bits(2, 6, 24), reals(2, 48)]
        lstm += [None, reals(2, 3, 6), reals(2, 3, 6), None]
        lstm += [scales(0.004, *shape), np.full(shape, middle)] * 2
        yield "DynamicQuantizeLSTM", lstm, {"direction": "bidirectional", "hidden_size": 6}
    # The largest values lie in steps that no example takes, and in a state that ends early.
    lstm[0][4] *= 9
    lstm[7] = reals(2, 18)
    lstm[5][:, 0] *= 3
    for results, shortest in (("yhc", 0), ("_hc", 1)):
        lstm = [*lstm[:4], np.array([shortest, 4, 2], np.int32), *lstm[5:]]
        more = {"direction": "bidirectional", "hidden_size": 6, "clip": 2.0, "results": results}
        yield "DynamicQuantizeLSTM", lstm, more


def one_model(drawn: list[Node]) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """Each node's first operand with several elements is an input, and the rest are constants.

    `results` has a letter for each result of the node, or an underscore for an omitted one.
    """
    graph = helper.make_graph([], "nodes", [], [])
    feed = {}
    for index, (op, operands, attributes) in enumerate(drawn):
        names = ["" if x is None else f"x{index}_{slot}" for slot, x in enumerate(operands)]
        fed = next(name for name, x in zip(names, operands, strict=True) if np.size(x) > 1)
        for name, x in zip(names, operands, strict=True):
            if name == fed:
                feed[name] = x
                kind = helper.np_dtype_to_tensor_dtype(x.dtype)
                graph.input.append(helper.make_tensor_value_info(name, kind, x.shape))
            elif name:
                graph.initializer.append(numpy_helper.from_array(np.asarray(x), name))
        results = ["" if y == "_" else f"{op}_{index}{y}" for y in attributes.pop("results", "y")]
        graph.node.append(
            helper.make_node(op, names, results, domain="com.microsoft", **attributes)
        )
        graph.output.extend(helper.make_empty_tensor_value_info(y) for y in results if y)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8), feed


def main(modelrepo: str) -> None:
    model, feed = one_model([*nodes(np.uint8), *nodes(np.int8)])
    onnx.save(model, "nodes.onnx")
    np.savez("inputs.npz", **feed)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession("nodes.onnx", options).run(None, feed)
    for mode in ([], ["--unverified"]):
        run = [modelrepo, "run", "nodes.onnx", "--inputs", "inputs.npz", "-o", "got.npz", *mode]
        subprocess.run(run, check=True, stdout=subprocess.DEVNULL)
        outputs = np.load("got.npz")
        for output, want in zip(model.graph.output, expected, strict=True):
            got = outputs[output.name]
            assert (got.dtype, got.shape) == (want.dtype, want.shape), output.name
            error = np.abs(got.astype(float) - want)
            if want.dtype == np.float32:
                assert error.max() <= 1e-5 * np.abs(want).max(), (output.name, error.max())
            else:  # The runtime rounds ties, and the terms of a softmax, in ways of its own.
                assert error.max() <= 1 and error.mean() < 0.05, (output.name, error.mean())


if __name__ == "__main__":
    main(sys.argv[1])
