"""Holds the engine to ONNX Runtime on seeded random nodes.

Each file nodes_*.py beside this one has GENERATORS: functions from a random generator to a Node.
The nodes become ONNX test folders for the conformance driver. Where the engine differs from ONNX
Runtime, or that cannot run the node, the reference implementation in the onnx package decides.
"""

import argparse
import importlib
import json
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from node import Generator, Node
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

Feeds = dict[str, np.ndarray]
Test = tuple[Node, onnx.ModelProto, Feeds]
Peer = Callable[[onnx.ModelProto, Feeds], list[np.ndarray]]


def build(node: Node, rng: np.random.Generator) -> tuple[onnx.ModelProto, Feeds]:
    """Each operand is a constant, or an input of which some dimensions are not declared."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(node.inputs)]
    feeds, inputs, constants = {}, [], []
    for name, value in zip(names, node.inputs, strict=True):
        if value is None:
            continue
        value = np.asarray(value)
        if name != "x0" and rng.random() < 0.6:
            constants.append(numpy_helper.from_array(value, name))
            continue
        feeds[name] = value
        dims = [None if rng.random() < 0.2 else dim for dim in value.shape]
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        inputs.append(helper.make_tensor_value_info(name, dtype, dims))
    results = [f"y{i}" for i in range(node.outputs)]
    graph = helper.make_graph(
        [helper.make_node(node.op, names, results, **node.attributes)],
        node.op,
        inputs,
        [onnx.ValueInfoProto(name=name) for name in results],
        constants,
    )
    opsets = [helper.make_opsetid("", node.opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def runtime(model: onnx.ModelProto, feeds: Feeds) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    onnxruntime.set_default_logger_severity(4)
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def reference(model: onnx.ModelProto, feeds: Feeds) -> list[np.ndarray]:
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def write_test(folder: Path, node: Node, model: onnx.ModelProto, feeds: Feeds, peer: Peer) -> None:
    outputs = peer(model, feeds)
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for side, arrays in ("input", feeds.values()), ("output", outputs):
        for i, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(np.asarray(array)), data / f"{side}_{i}.pb")
    loosest = 1e-2 if any(array.dtype == np.float16 for array in outputs) else 0
    bounds = {"rtol": max(node.rtol, loosest), "atol": max(node.atol, loosest)}
    (folder / "data.json").write_text(json.dumps(bounds))


def write_tests(folder: Path, tests: dict[str, Test], peer: Peer) -> list[str]:
    """Those that the peer answers. It works in a child process, as some valid nodes crash it."""
    written, pending = [], list(tests)
    while pending:
        with ProcessPoolExecutor(1) as child:
            while pending:
                name = pending.pop()
                failure = child.submit(write_test, folder / name, *tests[name], peer).exception()
                if isinstance(failure, BrokenExecutor):
                    break
                written += [] if failure else [name]
    return written


def failures(driver: str, folder: Path) -> dict[str, str]:
    """The driver's reason for each test in the folder that did not pass."""
    if not folder.exists():
        return {}
    run = subprocess.run([driver, folder, "0"], stdout=subprocess.PIPE, text=True, check=False)
    if run.returncode not in (0, 1):
        sys.exit(f"{driver} ended with status {run.returncode}")
    found, reason = {}, ""
    for line in run.stdout.splitlines():
        if line.startswith("      test_"):
            found[line.strip()] = reason
        else:
            reason = line
    return found


def check(generator: Generator, args: argparse.Namespace, scratch: Path) -> bool:
    name = generator.__name__
    tests = {}
    for seed in range(args.seed, args.seed + args.count):
        rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
        node = generator(rng)
        tests[f"test_{name}_{seed}"] = (node, *build(node, rng))

    passes, differing, undecided = [], {}, list(tests)
    for peer in runtime, reference:
        folder = scratch / peer.__name__ / name
        asked = write_tests(folder, {test: tests[test] for test in undecided}, peer)
        failed = failures(args.driver, folder)
        passed = set(asked) - set(failed)
        passes.append(passed)
        undecided = [test for test in undecided if test not in passed]
        differing = failed | differing

    wrong = {test: differing[test] for test in undecided if test in differing}
    print(
        f"{name:20} {len(passes[0]):4} match ONNX Runtime; {len(passes[1]):3} match the reference "
        f"({len(passes[1] & set(differing))} against ONNX Runtime); "
        f"{len(undecided) - len(wrong)} have no answer; {len(wrong)} differ",
        flush=True,
    )
    for test, why in list(wrong.items())[:5]:
        print(f"    {test}: {tests[test][0]}\n        {why}")
    return not wrong and len(undecided) < args.count / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", help="the conformance program")
    parser.add_argument("--count", type=int, default=300, help="nodes from each generator")
    parser.add_argument("--seed", type=int, default=0, help="that of the first node")
    parser.add_argument("--only", default="", help="generators with this in their name")
    parser.add_argument("--keep", type=Path, help="copy the test folders here")
    args = parser.parse_args()

    files = sorted(Path(__file__).parent.glob("nodes_*.py"))
    generators = [g for file in files for g in importlib.import_module(file.stem).GENERATORS]
    with tempfile.TemporaryDirectory() as scratch:
        results = [check(g, args, Path(scratch)) for g in generators if args.only in g.__name__]
        if args.keep:
            shutil.copytree(scratch, args.keep, dirs_exist_ok=True)
    sys.exit(not results or not all(results))


if __name__ == "__main__":
    main()
