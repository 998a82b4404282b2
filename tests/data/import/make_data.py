"""Writes this folder with NumPy and the onnx package, whose readers ours must agree with."""

import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, parser

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)

FUNCTIONS = """
<ir_version: 10, opset_import: ["": 18, "local": 1]>
main (float[N,4] x, bool c) => (float[N,4] y) {
    [first] t = local.Leaky <slope = 0.5> (x)
    y = If (c) <
        then_branch = yes () => (float[N,4] a) { a = local.Twice (t) },
        else_branch = no () => (float[N,4] b) { k = Constant <value_float = 2.0> () b = Mul (t, k) }
    >
}
<domain: "local", opset_import: ["": 18]>
Leaky <slope: float = 0.25> (p) => (q) { n = Neg (p) q = LeakyRelu <alpha: float = @slope> (n) }
<domain: "local", opset_import: ["": 18, "local": 1]>
Twice <slope> (p) => (q) { n = local.Leaky <slope: float = @slope> (p) q = Add (n, n) }
"""


def write_numpy(folder: Path) -> None:
    np.save(folder / "matrix.npy", MATRIX)
    cube = np.arange(24, dtype=">i2").reshape(2, 3, 4)
    np.save(folder / "fortran_big_endian.npy", np.asfortranarray(cube))
    np.save(folder / "bfloat16.npy", MATRIX.astype(ml_dtypes.bfloat16))
    np.save(folder / "int4.npy", np.array([1, -2, 7], dtype=ml_dtypes.int4))
    np.savez(folder / "unnamed.npz", MATRIX.astype(np.float64))
    arrays = {"x": MATRIX, "a/b é": np.arange(20000, dtype=np.uint8) % 7}
    np.savez_compressed(folder / "deflated.npz", **arrays)
    zipfile.ZIP64_LIMIT = 0  # so that every size and offset goes into a ZIP64 field
    np.savez(folder / "zip64.npz", first=np.array(True), x=MATRIX)


def write_protobuf(folder: Path) -> None:
    items = [MATRIX, MATRIX[0]]
    messages = {
        "tensor.pb": helper.make_tensor("x", TensorProto.FLOAT16, [2, 3], MATRIX.flatten()),
        "sequence.pb": numpy_helper.from_list(items, "x"),
        "optional.pb": numpy_helper.from_optional(MATRIX, "x"),
        "optional_sequence.pb": numpy_helper.from_optional(items, "x"),
        "nothing.pb": numpy_helper.from_optional(None, "x"),
        "functions.onnx": parser.parse_model(FUNCTIONS),
        "sparse.onnx": sparse_model(),
    }
    for name, message in messages.items():
        (folder / name).write_bytes(message.SerializeToString())


def sparse_model() -> onnx.ModelProto:
    def sparse(name: str, indices: list) -> onnx.SparseTensorProto:
        values = numpy_helper.from_array(np.array([5, 7], dtype=np.float32), name)
        return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])

    nodes = [
        helper.make_node("Constant", [], ["k"], sparse_value=sparse("", [[0, 2], [1, 0]])),
        helper.make_node("Add", ["k", "w"], ["y"]),
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, 3])
    graph = helper.make_graph(nodes, "main", [], [output], sparse_initializer=[sparse("w", [1, 5])])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])


if __name__ == "__main__":
    write_numpy(Path(sys.argv[1]))
    write_protobuf(Path(sys.argv[1]))
