"""Passes exported repairs through real optimisers and runtimes. `modelrepo` must be on the PATH.

The argument names one of CHECKS. Files are written to the current folder.
"""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from onnx import helper, numpy_helper

DOCS = Path(__file__).parents[3] / "docs" / "rewrites.md"
Arrays = dict[str, np.ndarray]
Level = ort.GraphOptimizationLevel
rng = np.random.default_rng(0)


def modelrepo(command: str) -> None:
    done = subprocess.run(
        ["modelrepo", *command.split()], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, (command, done.stdout, done.stderr)


def repair(
    model: onnx.ModelProto, writer: str, vouch: bool = True, **keys: object
) -> onnx.ModelProto:
    rule = {"ops": [writer], "effect": "overwrite", "vouch": vouch}
    Path("target.json").write_text(json.dumps({"rules": [rule], **keys}))
    onnx.save(model, "m.onnx")
    modelrepo("import m.onnx --target target.json --fix")
    modelrepo("export m -o fixed.onnx")
    modelrepo("check fixed.onnx --target target.json")
    onnx.checker.check_model("fixed.onnx", full_check=True)
    return onnx.load("fixed.onnx")


def parse(text: str, **weights: np.ndarray) -> onnx.ModelProto:
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 17]>' + text)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def session(model: onnx.ModelProto, level: Level, save_as: str = "") -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = level
    options.optimized_model_filepath = save_as
    return ort.InferenceSession(model.SerializeToString(), options)


def run(model: onnx.ModelProto, feed: Arrays) -> list[np.ndarray]:
    return session(model, Level.ORT_DISABLE_ALL).run(None, feed)


def by_onnxruntime(model: onnx.ModelProto) -> onnx.ModelProto:
    session(model, Level.ORT_ENABLE_EXTENDED, "optimised.onnx")
    return onnx.load("optimised.onnx")


def operands_in_file(model: onnx.ModelProto, writer: str) -> list[tuple[str, str]]:
    makers = {result: node.op_type for node in model.graph.node for result in node.output}
    operands = [node.input[0] for node in model.graph.node if node.op_type == writer]
    return [(name, makers.get(name, "Constant")) for name in operands]


def through_openvino(
    model: onnx.ModelProto, writer: str, feed: Arrays
) -> tuple[list[tuple[str, str]], list[np.ndarray]]:
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)

    def kind(node: openvino.Node) -> str:
        return str(node.get_rt_info()["layerType"].astype(str))

    operands = []
    for node in compiled.get_runtime_model().get_ordered_ops():
        if kind(node).startswith(writer):
            maker = node.input_value(0).get_node()
            while kind(maker) in ("Reshape", "Reorder"):
                maker = maker.input_value(0).get_node()
            operands.append((maker.get_friendly_name(), kind(maker)))
    return operands, list(compiled(feed).to_tuple())


def survivors(model: onnx.ModelProto, fixed: onnx.ModelProto, feed: Arrays) -> dict[str, str]:
    """What each tool does to the copies of the two scatters, in the words of the docs."""
    import onnxsim
    import onnxslim

    writer = "ScatterElements"
    tools: dict[str, Callable[[onnx.ModelProto], onnx.ModelProto]] = {
        "ONNX Runtime": by_onnxruntime,
        "onnxsim": lambda m: onnxsim.simplify(m)[0],
        "onnxslim": onnxslim.slim,
    }
    results = {"OpenVINO": through_openvino(fixed, writer, feed)}
    for tool, optimise in tools.items():
        optimised = optimise(onnx.load_from_string(fixed.SerializeToString()))
        results[tool] = operands_in_file(optimised, writer), run(optimised, feed)
    expected = run(model, feed)
    kept = {}
    for tool, (operands, outputs) in results.items():
        assert len(operands) == 2, (tool, operands)
        for got, want in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
        makers = {maker for _, maker in operands}
        if makers & {"CumSum", "Const", "Constant"}:
            kept[tool] = "removes"
        else:
            kept[tool] = "keeps" if len(set(operands)) == 2 else "merges"
    return kept


def documented() -> dict[str, dict[str, str]]:
    table = re.search(r"^\| Spelling \| ONNX Runtime .*?\n\n", DOCS.read_text(), re.M | re.S)
    assert table
    head, _, *rows = (
        [cell.strip(" `") for cell in line.split("|")[1:-1]]
        for line in table[0].strip().splitlines()
    )
    return {row[0]: dict(zip(head[1:5], row[1:5], strict=True)) for row in rows}


def scatters(size: str, source: str) -> onnx.ModelProto:
    """Two nodes overwrite t, which a third reads."""
    return parse(
        f"""g (float[{size},4] x, float[1,4] u) => (float[?,4] a, float[?,4] b, float[?,4] c) {{
            t = CumSum({source}, one)
            a = ScatterElements<reduction="add">(t, rows, u)
            b = ScatterElements<reduction="mul">(t, rows, u)
            c = Add(t, x) }}""",
        one=np.array(1),
        rows=np.array([[0, 0, 0, 0]]),
        **({"w": np.arange(12, dtype=np.float32).reshape(3, 4)} if source == "w" else {}),
    )


def whole_numbers(rows: int) -> Arrays:
    shapes = {"x": (rows, 4), "u": (1, 4)}
    return {name: rng.integers(1, 9, shape).astype(np.float32) for name, shape in shapes.items()}


def spellings() -> None:
    table = documented()
    assert set(table) == {"Slice", "Concat", "Identity", "Max", "Reverse"}
    found = {}
    for spelling in table:
        lasts = set(table[spelling].values()) == {"keeps"}
        for size, rows in [("3", 3), ("N", 3), ("1", 1)] if lasts else [("3", 3)]:
            model = scatters(size, "x")
            fixed = repair(model, "ScatterElements", copy=spelling)
            found[spelling, size] = survivors(model, fixed, whole_numbers(rows))
    assert found == {key: table[key[0]] for key in found}, found


def constants() -> None:
    model = scatters("3", "w")
    folded = survivors(model, repair(model, "ScatterElements", copy="Reverse"), whole_numbers(3))
    assert set(folded.values()) == {"removes"}, folded
    fixed = repair(model, "ScatterElements", folds_constants=True)
    for first in 0, -7e30, np.inf, np.nan:
        feed = whole_numbers(3)
        feed["u"][0, 0] = first
        kept = survivors(model, fixed, feed)
        assert set(kept.values()) == {"keeps"}, kept


def any_bits(dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    """For floats, these start with a negative zero and a signalling NaN."""
    if dtype == "bool":
        return np.asarray(rng.integers(0, 2, shape), bool)
    size = np.dtype(dtype).itemsize
    array = np.frombuffer(rng.bytes(size * int(np.prod(shape))), dtype).copy()
    if array.dtype.kind == "f" and array.size > 1:
        array[:2] = -0.0, np.inf
        array.view(f"u{size}")[1] += 1
    return array.reshape(shape)


def bits() -> None:
    dtypes = ["float32", "float64", "float16", "bool"]
    dtypes += [f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)]
    shapes: list[tuple[tuple[int, ...], list[int | str]]] = [
        ((), []),
        ((1,), [1]),
        ((0, 3), [0, 3]),
        ((1, 1, 5, 2, 2), [1, 1, 5, 2, 2]),
        ((0,), ["N"]),
        ((1, 37), ["A", "B"]),
    ]
    cases = [(any_bits(dtype, shape), dims) for dtype in dtypes for shape, dims in shapes]

    def info(name: str, array: np.ndarray, dims: list[int | str]) -> onnx.ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, element, dims)

    arrays = {f"x{i}": array for i, (array, _) in enumerate(cases)}
    nodes = [helper.make_node("Identity", [f"x{i}"], [f"y{i}"]) for i in range(len(cases))]
    inputs, outputs = ([info(f"{s}{i}", *case) for i, case in enumerate(cases)] for s in "xy")
    weights = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    # An Identity of a weight would be folded itself, so these writers read the input too.
    reshapes = []
    for i, (array, _) in enumerate(cases):
        weights.append(numpy_helper.from_array(np.array(array.shape, np.int64), f"dims{i}"))
        reshapes.append(helper.make_node("Concat", [f"dims{i}", "e"], [f"s{i}"], axis=0))
        reshapes.append(helper.make_node("Reshape", [f"x{i}", f"s{i}"], [f"y{i}"]))
    empty = np.zeros(0, np.int64)
    for opset in 7, 9, 10, 12, 21:
        for spelling in "Max", "Reverse", None:
            if spelling:
                graph = helper.make_graph(nodes, "g", inputs, outputs)
            else:
                graph = helper.make_graph(
                    reshapes, "g", [info("e", empty, ["E"])], outputs, weights
                )
            opsets = [helper.make_opsetid("", opset)]
            model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
            keys = {"copy": spelling} if spelling else {"folds_constants": True}
            fixed = repair(model, graph.node[-1].op_type, **keys)
            used = {node.op_type for node in fixed.graph.node}
            exact = "Max" not in used
            assert exact == (not spelling or (spelling == "Reverse" and opset >= 10)), used
            assert ("Gather" in used) == (not spelling), used
            results = run(fixed, arrays if spelling else {"e": empty})
            for got, want in zip(results, arrays.values(), strict=True):
                np.testing.assert_array_equal(got, want, strict=True)
                assert not exact or got.tobytes() == want.tobytes()


def declarations() -> None:
    """The declarations of g and t date from when the batch was 3 and t was a matrix."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 17, "com.microsoft": 1]>
        g (float[N,4] x) => (float[N,4] y, float[?,4] z) <float[3,4] g, float[1,1] t> {
            g = com.microsoft.Trilu(x)
            r = ReduceMax<axes=[0]>(x)
            y = Add(r, g)
            m = ReduceMax<keepdims=0>(x)
            first = Constant<value=int32{0}>()
            t = com.microsoft.ExpandDims(m, first)
            k = Add(t, t)
            starts = Constant<value=int64[1]{0}>()
            ends = Constant<value=int64[1]{8}>()
            s = Slice(g, starts, ends)
            p = Mul(s, t)
            z = Mul(p, k) }""")
    repair(model, "Add", vouch=False)
    modelrepo("optimize m")
    modelrepo("export m -o optimized.onnx")
    for file in "fixed.onnx", "optimized.onnx":
        for batch in 1, 3, 12:
            feed = {"x": whole_numbers(batch)["x"]}
            for level in Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL:
                results = session(onnx.load(file), level).run(None, feed)
                for got, want in zip(results, run(model, feed), strict=True):
                    np.testing.assert_array_equal(got, want, strict=True)


def optimisers() -> None:
    spellings()
    constants()


def litert() -> None:
    """LiteRT's builtin kernels go wrong on the model that fixed.tflite repairs."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    for resolver in OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES:
        interpreter = Interpreter("fixed.tflite", experimental_op_resolver_type=resolver)
        interpreter.allocate_tensors()
        feed = {}
        for given in interpreter.get_input_details():
            feed[given["name"]] = rng.integers(1, 9, given["shape"]).astype(given["dtype"])
            interpreter.set_tensor(given["index"], feed[given["name"]])
        interpreter.invoke()
        np.savez("in.npz", **feed)
        modelrepo("run m --inputs in.npz -o out.npz")
        for output in interpreter.get_output_details():
            got = interpreter.get_tensor(output["index"])
            np.testing.assert_allclose(got, np.load("out.npz")[output["name"]], rtol=1e-5)


CHECKS = {check.__name__: check for check in (optimisers, bits, declarations, litert)}

if __name__ == "__main__":
    CHECKS[sys.argv[1]]()
