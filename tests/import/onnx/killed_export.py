"""Kills an export at each call that changes a file, and asks ONNX Runtime what is left."""

import argparse
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

RENAMES = ["rename", "renameat", "renameat2"]
NAMINGS = ["mkdir", "mkdirat", "linkat", "symlink", "symlinkat"]
REMOVALS = ["unlink", "unlinkat", "rmdir"]
SIZE = 2000
MODEL = Path("out/m.onnx")
# A file without a name is reached through /proc, so hiding that is like lacking O_TMPFILE.
WITHOUT_PROC = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "-"]

parser = argparse.ArgumentParser()
parser.add_argument("ref")
parser.add_argument("--several", action="store_true", help="a data file for each weight")
parser.add_argument("--named", action="store_true", help="temporary files have names")
parser.add_argument("--short", action="store_true", help="only kills at writes and renames")
ARGS = parser.parse_args()


def save(folder: str, op: str, a: float, b: float, *, one_file: bool) -> None:
    """Saves y = op(Relu(t) + t, a) - b with t = -x, which has a hazard at the Relu."""
    nodes = [
        helper.make_node("Neg", ["x"], ["t"]),
        helper.make_node("Relu", ["t"], ["r"]),
        helper.make_node("Add", ["r", "t"], ["s"]),
        helper.make_node(op, ["s", "a"], ["u"]),
        helper.make_node("Sub", ["u", "b"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [SIZE]) for n in "xy")
    weights = [
        numpy_helper.from_array(np.full(SIZE, value, np.float32), name)
        for name, value in (("a", a), ("b", b))
    ]
    graph = helper.make_graph(nodes, "g", [x], [y], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    Path(folder).mkdir()
    onnx.save(
        model,
        f"{folder}/m.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        location="m.onnx.data",
    )


def result() -> float | None:
    if not MODEL.exists():
        return None
    onnx.load(MODEL)  # which is stricter about data files
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    (value,) = np.unique(session.run(None, {"x": np.full(SIZE, -5, np.float32)})[0])
    return float(value)


def files(folder: str) -> dict[str, bytes | None]:
    """Leaves out the temporary files with names, which no later export removes."""
    paths = [p for p in Path(folder).iterdir() if not (ARGS.named and p.suffix == ".tmp")]
    return {p.name: p.read_bytes() if p.is_file() else None for p in paths}


def export(ref: str, call: str = "", when: int = 0) -> bool:
    """Gives whether the export was killed."""
    killer = ["strace", "-o", "/dev/null", "-e", f"inject=?{call}:signal=KILL:when={when}"]
    command = [*(killer if call else []), "modelrepo", "export", ref, "-o", str(MODEL), "--json"]
    command = [*(WITHOUT_PROC if ARGS.named else []), *command]
    # LeakSanitizer does not work under strace.
    status = subprocess.run(
        ["env", "ASAN_OPTIONS=detect_leaks=0", *command], stdout=subprocess.DEVNULL, check=False
    ).returncode
    assert status in (0, -9), status
    return status != 0


def reset(old: str) -> None:
    shutil.rmtree("out", ignore_errors=True)
    shutil.copytree(old, "out")


def sweep(old: str, old_result: float | None, ref: str) -> int:
    reset(old)
    export(ref)
    new_files = files("out")
    assert not list(Path("out").glob(".*"))
    assert ref != "m:1" or new_files == files("new")
    kills = 0
    for call in ["write", *RENAMES, *([] if ARGS.short else NAMINGS + REMOVALS)]:
        for when in range(1, 100):
            reset(old)
            if not export(ref, call, when):
                break
            kills += 1
            where = (old, ref, call, when)
            assert result() in (old_result, 10 + 7 - 1), where
            if call == "write":
                assert files("out") in (files(old), new_files), where
                continue
            # A second kill, and then an export of another model, which must clear up.
            export(ref, "rename", 2)
            assert result() in (old_result, 10 + 7 - 1), where
            export("other")
            assert result() == 10 - 4 - 5, where
            assert files("out").keys() <= new_files.keys() | files("other").keys(), where
            assert all(files("out")[name] == data for name, data in files("other").items()), where
    return kills


def main() -> None:
    one_file = not ARGS.several
    save("old", "Mul", 3, 2, one_file=one_file)
    save("new", "Add", 7, 1, one_file=one_file)
    save("other", "Sub", 4, 5, one_file=one_file)
    Path("none").mkdir()
    subprocess.run(["modelrepo", "import", "new/m.onnx", "--fix"], check=True)
    subprocess.run(["modelrepo", "import", "other/m.onnx", "--name", "other"], check=True)
    assert sweep("old", 10 * 3 - 2, ARGS.ref) >= 7
    assert ARGS.short or sweep("none", None, ARGS.ref) >= 7


main()
