"""Holds the engine to ONNX Runtime on its own operators: node by node, and as its tools write."""

import subprocess
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

Arrays = dict[str, np.ndarray]
# The operator, its operands, its attributes, and which of its results are taken.
Node = tuple[str, list[np.ndarray | None], dict[str, Any], tuple[int, ...]]
ONE = (0,)
rng = np.random.default_rng(0)


def real(*shape: int) -> np.ndarray:
    return rng.normal(size=shape).astype(np.float32)


def codes(*shape: int, dtype: type = np.uint8) -> np.ndarray:
    return rng.integers(0, 256, shape).astype(dtype)


def ints(values: object) -> np.ndarray:
    return np.array(values, np.int32)


def fused() -> Iterator[Node]:
    parameters = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.3], "Clip": [-1.0, 0.5]}
    for name, values in (parameters | {"HardSigmoid": [0.3, 0.4]}).items():
        given = {"activation": name, "pads": [1, 0, 0, 1], "group": 2, "strides": [1, 2]}
        more = {"activation_params": values} if values else {}
        operands: list[np.ndarray | None] = [real(2, 4, 5, 5), real(6, 2, 2, 2), real(6)]
        yield "FusedConv", operands, given | more, ONE
        yield "FusedConv", [*operands[:2], None, real(2, 6, 5, 3)], given | more, ONE
    for name, extra in (
        ("Relu", {}),
        ("Softplus", {}),
        ("Elu", {"activation_alpha": 0.7}),
        ("Selu", {"activation_alpha": 0.7, "activation_gamma": 1.2}),
        ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
    ):
        given = {"activation": name, "alpha": 0.5, "beta": 2.0, "transB": 1}
        yield "FusedGemm", [real(3, 4), real(5, 4), real(5)], given | extra, ONE
    for bits in range(16):
        names = ("transA", "transB", "transBatchA", "transBatchB")
        flags = {name: bits >> i & 1 for i, name in enumerate(names)}
        yield "FusedMatMul", [real(3, 3, 3, 3), real(3, 3, 3, 3)], {**flags, "alpha": 0.3}, ONE
    yield "FusedMatMul", [real(4), real(2, 5, 4)], {"transA": 1, "transB": 1}, ONE
    yield "TransposeMatMul", [real(2, 4, 3), real(4, 5)], {"transA": 1}, ONE
    for op in "Gelu", "FastGelu", "QuickGelu":
        yield op, [real(3, 5) * 3], {}, ONE
    yield "QuickGelu", [real(3, 5)], {"alpha": 1.0}, ONE
    for op in "BiasGelu", "FastGelu":
        yield op, [real(2, 3, 5) * 3, real(5)], {}, ONE


def norms() -> Iterator[Node]:
    x = real(2, 3, 8)
    yield "LayerNormalization", [x, real(3, 8), real(3, 8)], {"axis": 1}, (0, 1, 2)
    yield "SimplifiedLayerNormalization", [x, real(8)], {"epsilon": 0.1}, ONE
    for skip in real(2, 3, 8), real(1, 3, 8), real(3, 8):
        yield "SkipLayerNormalization", [x, skip, real(8), real(8), real(8)], {}, (0, 3)
        yield "SkipSimplifiedLayerNormalization", [x, skip, real(8), real(8)], {}, (0, 3)
    yield "SkipLayerNormalization", [x / 1e3, x / 1e3, real(8)], {}, ONE
    ids, segments = ints([[1, 6, 0], [4, 4, 2]]), ints([[0, 0, 1], [0, 1, 1]])
    mask = ints([[1, 1, 0], [1, 0, 1]])
    words, positions, norm = real(7, 8), real(5, 8), [real(8), real(8)]
    op = "EmbedLayerNormalization"
    yield op, [ids, segments, words, positions, real(2, 8), *norm, mask], {}, (0, 1, 2)
    yield op, [ids, None, words, positions, None, *norm, None, ints([[4, 0, 2]])], {}, (0, 1)
    tables = [codes(7, 8), codes(5, 8), codes(2, 8), codes(8), codes(8)]
    scales = [np.abs(real()) / 100 for _ in tables]
    yield f"Q{op}", [ids, segments, *tables, mask, *scales, *[codes() for _ in tables]], {}, (0, 1)


def attention() -> Iterator[Node]:
    x, weights, bias, past = real(2, 3, 6), real(6, 24) / 2, real(24), real(2, 2, 2, 2, 4)
    flags = ints([[1, 1, 0], [1, 0, 1]])
    square = ints(np.tril(np.ones((2, 3, 3))))
    for causal in 0, 1:
        given = {"num_heads": 2, "unidirectional": causal}
        for mask in None, ints([2, 3]), flags, square:
            yield "Attention", [x, weights, bias, mask], given, ONE
        yield "Attention", [x, weights, bias, ints([5, 4, 1, 2]), past], given, (0, 1)
        soft = {**given, "mask_filter_value": -2.0, "scale": 0.3}
        yield "Attention", [x, weights, bias, 1 - flags, None, real(1, 2, 3, 3)], soft, ONE
        for scale, zero in (real(), codes()), (real(24), codes(24)):
            scales = [np.array(0.02, np.float32), np.abs(scale) / 100]
            operands = [codes(2, 3, 6), codes(6, 24), bias, *scales, None, codes(), zero, past]
            yield "QAttention", operands, given, (0, 1)
        parts = [real(2, 3, 8) for _ in range(3)]
        yield "MultiHeadAttention", [*parts, bias, flags, real(2, 2, 3, 3)], given, ONE
        yield "MultiHeadAttention", [*parts, bias, None, None, *past], given, (0, 1, 2)
    yield "Attention", [x, weights, bias], {"num_heads": 2, "qkv_hidden_sizes": [6, 6, 12]}, ONE
    for keys in real(2, 5, 8), real(2, 2, 5, 4):
        yield "MultiHeadAttention", [real(2, 3, 8), keys, keys + 1, bias], {"num_heads": 2}, ONE


def extremes() -> Iterator[Node]:
    x, weights, bias = real(2, 3, 6), real(6, 24), real(24)
    given = {"num_heads": 2, "mask_filter_value": float(np.finfo(np.float32).min)}
    left_padded = ints([[0, 0, 1], [0, 1, 1]])
    yield "Attention", [x, weights, bias, left_padded], {**given, "unidirectional": 1}, ONE
    yield "Attention", [x, weights, bias, ints([[0], [1]])], given, ONE

    def halves(*operands: np.ndarray) -> list[np.ndarray | None]:
        return [operand.astype(np.float16) for operand in operands]

    yield "Attention", halves(x * 60, weights, bias), given, ONE
    yield "FusedMatMul", halves(real(3, 40) * 100, real(40, 3) * 200), {"alpha": 0.01}, ONE
    yield "SkipLayerNormalization", halves(x + 50, real(2, 3, 6), real(6)), {}, ONE
    # These codes make each average whole.
    unit = [np.array(1, np.float32), np.array(0, np.uint8)]
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    overhang = {**window, "ceil_mode": 1, "count_include_pad": 1}
    yield "QLinearAveragePool", [codes(1, 2, 6, 6) // 9 * 9, *unit, *unit], overhang, ONE


def blocks() -> Iterator[Node]:
    for kind in np.uint8, np.int16, np.uint16:
        scale, zero = np.abs(real(3)) / 50, codes(3, dtype=kind)
        yield "QuantizeLinear", [real(2, 3, 4), scale, zero], {}, ONE
        yield "DequantizeLinear", [codes(2, 4, 3, dtype=kind), scale, zero], {"axis": 2}, ONE
    for bits in 2, 4, 8:
        given = {"K": 40, "N": 5, "bits": bits, "block_size": 16}
        operands: list[np.ndarray | None] = [real(2, 3, 40), codes(5, 3, 2 * bits), real(5, 3)]
        yield "MatMulNBits", operands, given, ONE
        yield "MatMulNBits", [*operands, codes(5, -(-3 * bits // 8)), None, real(5)], given, ONE
        if bits == 4:
            yield "MatMulNBits", [*operands, real(5, 3) + 8], given, ONE
    for code in onnx.TensorProto.INT4, onnx.TensorProto.UINT4:
        nibble = helper.tensor_dtype_to_np_dtype(code)
        table, zeros = ((codes(*shape) % 8).astype(nibble) for shape in ((5, 32), (5, 2)))
        picked = ints([[4, -2, 0]])
        yield "GatherBlockQuantized", [table, picked, real(5, 2), zeros], {"block_size": 16}, ONE


def one_model(nodes: list[Node]) -> tuple[onnx.ModelProto, Arrays]:
    """Each node's first operand, or a gather's indices, is an input. The rest are constants."""
    graph = helper.make_graph([], "nodes", [], [])
    feed = {}
    for index, (op, operands, attributes, taken) in enumerate(nodes):
        names = ["" if x is None else f"x{index}_{slot}" for slot, x in enumerate(operands)]
        for slot, x in enumerate(operands):
            if x is not None and slot == op.startswith("Gather"):
                feed[names[slot]] = x
                kind = helper.np_dtype_to_tensor_dtype(x.dtype)
                graph.input.append(helper.make_tensor_value_info(names[slot], kind, x.shape))
            elif x is not None:
                graph.initializer.append(numpy_helper.from_array(np.asarray(x), names[slot]))
        results = [f"{op}_{index}_{i}" if i in taken else "" for i in range(max(taken) + 1)]
        domain = "" if op.startswith(("Layer", "Simplified")) else "com.microsoft"
        graph.node.append(helper.make_node(op, names, results, domain=domain, **attributes))
        graph.output.extend(helper.make_empty_tensor_value_info(name) for name in results if name)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def open_session(path: str, optimised: str | None = None) -> onnxruntime.InferenceSession:
    levels = onnxruntime.GraphOptimizationLevel
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = levels.ORT_DISABLE_ALL
    if optimised:
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = optimised
    return onnxruntime.InferenceSession(path, options)


def compare(path: str, feed: Arrays) -> None:
    session = open_session(path)
    expected = session.run(None, feed)
    np.savez("inputs.npz", **feed)
    for mode in [], ["--emulate"]:
        run = ["modelrepo", "run", path, "--inputs", "inputs.npz", "-o", "got.npz", *mode]
        subprocess.run([*run, "--target", "none"], check=True, stdout=subprocess.DEVNULL)
        outputs = np.load("got.npz")
        wrong = [
            output.name
            for output, want in zip(session.get_outputs(), expected, strict=True)
            if ((got := outputs[output.name]).dtype, got.shape) != (want.dtype, want.shape)
            or not np.abs(got.astype(float) - want).max()
            <= (1e-3 if want.dtype == np.float16 else 2e-5) * np.abs(want).max()
        ]
        assert not wrong, (path, mode, wrong)


NETWORK = """<ir_version: 8, opset_import: ["": 13]>
g (float[N,4,3,8] image) => (float[N,4] y)
  <float two = {2}, float tiny = {1e-5}, float root = {1.4142135}, float one = {1},
   float half = {0.5}, int64[3] rows = {0, 12, 8}> {
    c = Conv<pads=[1,1,1,1]>(image, kernel)  a = LeakyRelu<alpha=0.2>(c)  x = Reshape(a, rows)
    p = MatMul(x, w)  b = Add(p, bias)
    d = Div(b, root)  e = Erf(d)  f = Add(e, one)  h = Mul(b, f)  gelu = Mul(h, half)
    s = Add(gelu, x)
    mean = ReduceMean<axes=[-1]>(s)  centred = Sub(s, mean)  q = Pow(centred, two)
    v = ReduceMean<axes=[-1]>(q)  v1 = Add(v, tiny)  v2 = Sqrt(v1)  n = Div(centred, v2)
    n1 = Mul(n, gamma)  norm = Add(n1, beta)
    gate = Sigmoid(norm)  silu = Mul(norm, gate)
    r = Pow(silu, two)  r1 = ReduceMean<axes=[-1]>(r)  r2 = Add(r1, tiny)  r3 = Sqrt(r2)
    r4 = Div(silu, r3)  rms = Mul(r4, gamma)
    t = Transpose<perm=[0,2,1]>(rms)  gram = MatMul(t, x)  scaled = Mul(gram, half)
    flat = Flatten(scaled)  l = Gemm(flat, last)  y = Softsign(l) }"""


def optimiser() -> None:
    model = onnx.parser.parse_model(NETWORK)
    shapes = {"kernel": (4, 4, 3, 3), "w": (8, 8), "last": (64, 4)}
    for name, shape in (shapes | dict.fromkeys(("bias", "gamma", "beta"), (8,))).items():
        model.graph.initializer.append(numpy_helper.from_array(real(*shape) / 4, name))
    onnx.save(model, "network.onnx")
    open_session("network.onnx", "optimised.onnx")
    written = {node.op_type for node in onnx.load("optimised.onnx").graph.node}
    wanted = {"FusedConv", "FusedGemm", "FusedMatMul", "BiasGelu", "QuickGelu"}
    assert wanted | {"SimplifiedLayerNormalization"} <= written, written
    compare("optimised.onnx", {"image": real(2, 4, 3, 8)})


if __name__ == "__main__":
    model, feed = one_model([*fused(), *norms(), *attention(), *blocks(), *extremes()])
    onnx.save(model, "nodes.onnx")
    compare("nodes.onnx", feed)
    optimiser()
