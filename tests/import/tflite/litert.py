"""Holds modelrepo to the LiteRT interpreter (the package ai-edge-litert).

Usage: litert.py MODELREPO [--pin]

Every case of cases.py is exported as .tflite and run in both, and repaired files are run in LiteRT.
--pin rewrites, from LiteRT's results, the files in tests/data/tflite that make test compares with.
"""

import copy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import files
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from cases import Case, Operand, all_cases, quantised

Arrays = dict[str, np.ndarray]
DATA = Path(__file__).resolve().parents[2] / "data" / "tflite"
X = np.array([[1, 2, 3, 4]], np.int32)
RIGHT = {"o1": [-20, -30, -40, -50], "o2": [-2, -3, -4, -5]}


class Bench:
    """A folder with a store."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder

    def call(self, *words: str | Path) -> str:
        done = subprocess.run(
            [self.program, *words], cwd=self.folder, capture_output=True, text=True, check=False
        )
        if done.returncode > 1:
            raise RuntimeError(done.stderr)
        return done.stdout

    def write(self, name: str, model: schema.ModelT) -> Path:
        path = self.folder / f"{name}.tflite"
        path.write_bytes(files.pack(model))
        return path

    def export(self, model: Path, *options: str) -> Path:
        self.call("import", model, "--name", model.stem, *options)
        return self.export_stored(model.stem)

    def export_stored(self, name: str) -> Path:
        self.call("export", name, "-o", f"{name}.out.tflite")
        return self.folder / f"{name}.out.tflite"

    def compile(self, text: str) -> Path:
        (self.folder / "case.recipe").write_text(text)
        return self.export(self.folder / "case.recipe")

    def run(self, model: Path, inputs: Arrays, *options: str) -> Arrays:
        np.savez(self.folder / "in.npz", **inputs)
        self.call("run", model, "--inputs", "in.npz", "-o", "out.npz", *options)
        return dict(np.load(self.folder / "out.npz"))


def interpret(
    model: Path, inputs: Arrays, kernels: OpResolverType = OpResolverType.AUTO, steps: int = 1
) -> Arrays:
    interpreter = Interpreter(str(model), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for _ in range(steps):
        for detail in interpreter.get_input_details():
            interpreter.set_tensor(detail["index"], inputs[detail["name"]])
        interpreter.invoke()
    return {d["name"]: interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()}


def inputs_of(case: Case, name: str) -> Arrays:
    random = np.random.default_rng(list(name.encode()))
    bounds = {"INT8": (-128, 128), "UINT8": (0, 256), "INT32": (-9, 10), "BOOL": (0, 2)}
    inputs = {}
    for i, operand in enumerate(case.inputs):
        if operand.values is not None:
            continue
        if operand.type in bounds:
            values = random.integers(*bounds[operand.type], operand.shape)
        else:
            values = random.uniform(0.1 if operand.positive else -7, 7, operand.shape)
        inputs[f"{name}_x{i}"] = np.asarray(values, operand.type.lower())
    return inputs


def agree(got: np.ndarray, want: np.ndarray) -> bool:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if want.dtype == np.float32:
        return np.allclose(got, want, rtol=1e-4, atol=1e-4)
    return np.array_equal(got, want)


def kernels_for(case: Case) -> OpResolverType:
    """The reference kernels define integer rounding, but their LRN differs from the usual ones'."""
    if case.result.quant:
        return OpResolverType.BUILTIN_REF
    return OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES


def operator_faults(bench: Bench) -> Iterator[str]:
    for number, case in enumerate(all_cases()):
        name = f"{case.op}{number}"
        inputs = inputs_of(case, name)
        try:
            model = bench.compile(case.text(name))
            want = interpret(model, inputs, kernels_for(case))
            got = bench.run(model, inputs)
        except (RuntimeError, ValueError) as error:
            yield f"{name}: {error}"
            continue
        for key, value in want.items():
            if not agree(got[key], value):
                yield f"{case.text(name)}gives {got[key]!r}, but in LiteRT {value!r}"


def copy_last_output(model: schema.ModelT) -> None:
    """Adds a needless copy, which optimize can remove."""
    main = model.subgraphs[0]
    last = main.operators[-1]
    main.tensors.append(copy.deepcopy(main.tensors[last.outputs[0]]))
    main.tensors[-1].name = b"n"
    added = [len(main.tensors) - 1]
    main.operators.append(schema.OperatorT(len(model.operatorCodes), added, last.outputs))
    last.outputs = added
    code = schema.BuiltinOperator.CONCATENATION
    model.operatorCodes.append(schema.OperatorCodeT(code, builtinCode=code))


def furnished(offsets: dict[str, int]) -> bytes:
    """The view chain with signatures, metadata, a plan, a second subgraph and data behind."""
    model = schema.ModelT.InitFromPackedBuf((DATA / "view_chain_i32.tflite").read_bytes())
    main = model.subgraphs[0]
    copy_last_output(model)
    model.subgraphs.append(copy.deepcopy(main))
    model.signatureDefs = []
    for index, key in enumerate(["first", "second"]):
        signature = schema.SignatureDefT(signatureKey=key, subgraphIndex=index)
        signature.inputs = [schema.TensorMapT("x", int(main.inputs[0]))]
        signature.outputs = [
            schema.TensorMapT(key, int(t)) for key, t in zip(RIGHT, main.outputs, strict=True)
        ]
        model.signatureDefs.append(signature)
    plan = [offsets.get(tensor.name.decode(), -1) for tensor in main.tensors]
    plan += [-1] * len(plan)
    model.metadata = []
    for name, data in [
        ("note", b"kept"),
        ("OfflineMemoryAllocation", np.array([0, 2, len(plan), *plan], np.int32).tobytes()),
    ]:
        model.metadata.append(schema.MetadataT(name, len(model.buffers)))
        model.buffers.append(schema.BufferT(np.frombuffer(data, np.uint8)))
    moved = next(buffer for buffer in model.buffers if buffer.data is not None and len(buffer.data))
    behind = bytes(moved.data)
    moved.data, moved.offset, moved.size = None, 4096, len(behind)
    return files.pack(model).ljust(moved.offset, b"\0") + behind


SOUND_PLAN = {"a": 0, "t": 16, "v": 32, "m": 0, "o1": 32, "n": 0, "o2": 16}


def is_right(outputs: Arrays) -> bool:
    return {key: value.ravel().tolist() for key, value in outputs.items()} == RIGHT


def furnishing_faults(bench: Bench) -> Iterator[str]:
    (bench.folder / "furnished.tflite").write_bytes(furnished(SOUND_PLAN))
    for step in ["fix", "optimize"]:
        bench.call("import", "furnished.tflite")
        bench.call(step, "furnished")
        path = bench.export_stored("furnished")
        interpreter = Interpreter(str(path))
        if not is_right(interpreter.get_signature_runner("first")(x=X)):
            yield f"after {step}, the signature gives wrong outputs"
        model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
        note, plan = (model.buffers[entry.buffer].data.tobytes() for entry in model.metadata)
        count = sum(len(subgraph.tensors) for subgraph in model.subgraphs)
        if note != b"kept" or len(interpreter.get_signature_list()) != len(model.subgraphs):
            yield f"after {step}, metadata or a signature is lost"
        if np.frombuffer(plan, np.int32)[2] != count or len(plan) != 4 * (3 + count):
            yield f"after {step}, the plan does not cover the tensors"
    bench.call("extract", "furnished", "--from", "t", "--to", "o2", "--name", "part")
    if interpret(bench.export_stored("part"), {"t": X})["o2"].tolist() != (-X).tolist():
        yield "the extracted part gives wrong outputs"


def repair_faults(bench: Bench) -> Iterator[str]:
    original = DATA / "view_chain_i32.tflite"
    print(
        "view_chain_i32 in LiteRT:", "right" if is_right(interpret(original, {"x": X})) else "wrong"
    )
    if not is_right(interpret(bench.export(original, "--fix"), {"x": X})):
        yield "the repaired view_chain_i32 gives wrong outputs"
    control = bench.export(DATA / "control.recipe", "--fix")
    for go in [True, False]:
        want = X[0]
        for _ in range(3 + go):
            want = -11 * (abs(want) + 1)
        inputs = {"go": np.array(go), "x": X[0]}
        for engine, got in [
            ("LiteRT", interpret(control, inputs)),
            ("us", bench.run(control, inputs)),
        ]:
            if got["y"].tolist() != want.tolist():
                yield f"the repaired control.recipe gives {got['y']} in {engine}, not {want}"


def chain(tensor: Operand) -> str:
    """A chain with the planner's hazard, of tensors that are all alike."""
    steps = [("Add", "xx", "a"), ("Add", "ax", "t"), ("Reshape", "t", "v"), ("Sub", "vx", "m")]
    steps += [("Add", "mx", "n"), ("Add", "tx", "y")]
    text = "".join(tensor.text(name) for name in "xatvmny") + 'input: "x" output: ["n", "y"]'
    for op, inputs, output in steps:
        options = f"reshape_options {{ new_shape: {list(tensor.shape)} }}" * (op == "Reshape")
        text += f' operation {{ type: "{op}" input: {list(inputs)} output: "{output}" {options} }}'
    return text


def copy_faults(bench: Bench) -> Iterator[str]:
    """Copies of a scalar and of quantised values."""
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    for tensor in [Operand((), "INT64"), quantised((8,), 0.5, 0)]:
        path = bench.folder / "chain.recipe"
        path.write_text(chain(tensor))
        x = np.full(tensor.shape, 5, tensor.type.lower())
        got = interpret(bench.export(path, "--fix"), {"x": x}, kernels)
        if not (agree(got["n"], 3 * x) and agree(got["y"], 4 * x)):
            yield f"the repaired chain of {tensor} gives {got}"


def call_last_signature(model: Path, x: np.ndarray) -> dict[str, list]:
    interpreter = Interpreter(str(model))
    signatures = schema.ModelT.InitFromPackedBuf(model.read_bytes()).signatureDefs
    runner = interpreter.get_signature_runner(signatures[-1].signatureKey.decode())
    outputs = runner(**{signatures[-1].inputs[0].name.decode(): x})
    return {name: value.tolist() for name, value in outputs.items()}


def hazard_faults(bench: Bench) -> Iterator[str]:
    """Each file is wrong under LiteRT's defaults, and right once it is repaired."""
    bits = X.astype(np.float32).view(np.int32)
    chained = {"o1": 10 * (X - 1), "o2": X - 1}
    for build, x, outputs in [
        (files.delegate_order, bits, {"doubled": 2 * (bits + 1).view(np.float32), "y": bits + 3}),
        (files.second_signature, X, chained),
        (files.composite, X, chained),
        (files.viewed_body_input, X, {"o1": 100 * X, "o2": 10 * X}),
        (files.call_once, X, {"q": X + 11 * (X - 1)}),
    ]:
        path = bench.write(build.__name__, build())
        want = {name: value.tolist() for name, value in outputs.items()}
        if call_last_signature(path, x) == want:
            yield f"{path.name} does not go wrong"
        if (got := call_last_signature(bench.export(path, "--fix"), x)) != want:
            yield f"the repaired {path.name} gives {got}, not {want}"
        if build in (files.composite, files.viewed_body_input):
            results = bench.run(path, {"p": x}, "--unverified")
            if (got := {name: value.tolist() for name, value in results.items()}) != want:
                yield f"{path.name} gives {got} in the engine, not {want}"


def initialiser_faults(bench: Bench) -> Iterator[str]:
    """An initialiser runs once, however many nodes call it, and also after a rewrite."""
    model = files.counter()
    add = model.subgraphs[0]
    add.operators.append(add.operators[0])
    files.add_chain(model, "chain")
    path = bench.write("initialised", model)
    if (
        bench.run(path, {"p": X}, "--steps", "2", "--unverified")["q"].tolist()
        != (100 + X).tolist()
    ):
        yield "the engine runs an initialiser again"
    for each in [path, bench.export(path, "--fix")]:
        interpreter = Interpreter(str(each))
        interpreter.get_signature_runner("add")(p=X)
        if interpreter.get_signature_runner("subtract")(r=X)["s"].tolist() != (100 + X).tolist():
            yield f"in {each.name}, a variable does not pass from one signature to another"
        if "not checked" in bench.call("check", each):
            yield f"{each.name} has a subgraph that nothing calls"


def weight_faults(bench: Bench) -> Iterator[str]:
    """Sparse and narrow weights, also after a rewrite."""
    models = [files.narrow(dtype) for dtype in ["INT2", "INT4", "UINT4"]]
    models += [files.sparse(block) for block in [(1, 1), (1, 2), (2, 3)]]
    models.append(files.sparse((2, 2), (1, 0)))
    for number, model in enumerate(models):
        copy_last_output(model)
        path = bench.write(f"weights{number}", model)
        inputs = {"x": np.ones(model.subgraphs[0].tensors[-1].shape, np.float32)}
        want = interpret(path, inputs, OpResolverType.BUILTIN_REF)["y"]
        bench.call("import", path)
        bench.call("optimize", path.stem)
        rewritten = bench.export_stored(path.stem)
        for got in [
            bench.run(path, inputs),
            interpret(rewritten, inputs, OpResolverType.BUILTIN_REF),
        ]:
            if rewritten.read_bytes() == path.read_bytes() or not np.array_equal(got["y"], want):
                yield f"{path.name} gives {got}, not {want}"


def name_faults(bench: Bench) -> Iterator[str]:
    """Every operator and type of the schema is known by its name."""
    model = files.new_model()
    main = files.Subgraph(model, "FLOAT32")
    names = [
        name for name, code in vars(schema.BuiltinOperator).items() if name.isupper() and code > 161
    ]
    for name in names:
        main.add(name, "x", name)
    types = [name for name, code in vars(schema.TensorType).items() if name.isupper() and code > 18]
    for name in types:
        main.tensor(name, name)
    main.finish(" ".join(["x", *types]), "x")
    bench.call("import", bench.write("names", model))
    where = "WHERE model = 'names'"
    if (
        bench.call("sql", "--csv", f"SELECT op FROM nodes {where} ORDER BY position").split()[1:]
        != names
    ):
        yield "an operator has no name, or a wrong one"
    known = bench.call("sql", "--csv", f"SELECT dtype FROM tensors {where} AND role = 'input'")
    if known.split()[2:] != [name.lower() for name in types]:
        yield f"the types {types} are read as {known}"


def pin(bench: Bench) -> None:
    """The first case of each operator and type, as one model."""
    chosen = {}
    for case in all_cases():
        chosen.setdefault(case.op + ("Q" if case.result.quant else ""), case)
    text = "# Written by litert.py --pin.\n" + "".join(c.text(name) for name, c in chosen.items())
    inputs = {k: v for name, case in chosen.items() for k, v in inputs_of(case, name).items()}
    outputs = {}
    for name, case in chosen.items():
        outputs |= interpret(bench.compile(case.text(name)), inputs, kernels_for(case))
    (DATA / "operators.recipe").write_text(text)
    np.savez_compressed(DATA / "operators.inputs.npz", **inputs)
    np.savez_compressed(DATA / "operators.outputs.npz", **outputs)
    for build in [
        files.second_signature,
        files.harmless_signature,
        files.unknown_type,
        files.blockwise,
        files.composite,
        files.call_once,
        files.counter,
        files.sparse,
        files.narrow,
    ]:
        (DATA / f"{build.__name__}.tflite").write_bytes(files.pack(build()))
    for name, step in [("p", [1, 2, 3, 4]), ("r", [10, 20, 30, 40])]:
        np.save(DATA / f"counter.{name}.npy", np.array([step], np.int32))
    (DATA / "planned.tflite").write_bytes(furnished(SOUND_PLAN))
    (DATA / "planned_badly.tflite").write_bytes(furnished(SOUND_PLAN | {"o1": 24}))


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(sys.argv[1]).resolve(), Path(folder))
        if "--pin" in sys.argv:
            pin(bench)
            return 0
        faults = 0
        for check in [
            operator_faults,
            repair_faults,
            copy_faults,
            furnishing_faults,
            hazard_faults,
            initialiser_faults,
            weight_faults,
            name_faults,
        ]:
            for fault in check(bench):
                print(fault)
                faults += 1
    print(f"{len(all_cases())} cases and the repaired files: {faults} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
