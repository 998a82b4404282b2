"""Times modelrepo against each model's own runtime, and checks the outputs.

The two take turns, round after round, and each figure is the best of all rounds. This process
imports nothing large, because a child's peak memory starts from its parent's.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SHORTEST_MS = 0.2  # a model that the peer runs faster mostly times the call
MB = 1e6

GROUPS = {
    "float32": "The benchmark models",
    "quantised": "Quantised ONNX",
    "float16": "float16 ONNX",
    "if": "Bodies of If",
    "published": "Published float ONNX",
    "tflite-float": "Float TFLite",
    "tflite-integer": "int8 and uint8 TFLite",
}
# Each form of a benchmark model: its group, and how far its outputs may be from the peer's, as a
# part of the largest value. Correct runtimes round at other places, and a network magnifies that.
FORMS = {
    "qdq": ("quantised", 0.1),
    "qoperator": ("quantised", 0.1),
    "dynamic": ("quantised", 0.1),
    "float16": ("float16", 0.02),
    "if": ("if", 1e-4),
}
# The same for a TFLite file, by its arithmetic, against the outputs of the reference kernels.
TFLITE = {
    "float": ("tflite-float", 1e-3),
    "hybrid": ("tflite-float", 0.03),
    "integer": ("tflite-integer", 1e-3),
}


@dataclass
class Model:
    name: str
    group: str
    file: Path
    inputs: Path  # which may hold other arrays too
    expected: Path | None  # None for the peer's own outputs
    tolerance: float


@dataclass
class Child:
    answer: Any
    milliseconds: float
    cpu_milliseconds: float
    peak_bytes: int


@dataclass
class Figures:
    warm_ms: float = math.inf
    cold_ms: float = math.inf
    peak_bytes: int = 0

    def add(self, warm_ms: float, cold_ms: float, peak_bytes: int) -> None:
        self.warm_ms = min(self.warm_ms, warm_ms)
        self.cold_ms = min(self.cold_ms, cold_ms)
        self.peak_bytes = max(self.peak_bytes, peak_bytes)


class ModelError(Exception):
    """One model cannot be measured. The others still are."""


class CrashError(ModelError):
    """A signal ended the process."""


class PeerCrashError(Exception):
    """The peer crashes on a model, which leaves nothing to compare with."""


def call(*words: object) -> Child:
    command = [str(word) for word in words]
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        milliseconds = (time.perf_counter() - start) * 1e3
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode < 0:
            raise CrashError(f"{' '.join(command)} was ended by signal {-process.returncode}")
        if process.returncode != 0:
            log.seek(0)
            raise ModelError(f"{' '.join(command)}\n{log.read() or output.decode()}".strip())
    cpu_milliseconds = (usage.ru_utime + usage.ru_stime) * 1e3
    return Child(
        json.loads(output or "null"), milliseconds, cpu_milliseconds, usage.ru_maxrss * 1024
    )


def script(name: str, *words: object) -> Child:
    return call(sys.executable, Path(__file__).with_name(name), *words)


def peer(*words: object) -> Child:
    try:
        return script("engine_peer.py", *words)
    except CrashError as error:
        raise PeerCrashError from error


def is_chosen(name: str, options: argparse.Namespace) -> bool:
    return any(word in name for word in options.only)


def benchmark_models(options: argparse.Namespace) -> Iterator[Model]:
    """Each model and its other forms, which are made once and kept in a folder beside it."""
    for file in sorted(options.models.glob("*.onnx")):
        name = file.name.split(".")[0]
        arrays = file.with_name(f"{name}.npz")
        is_timed = ".dynamo." not in file.name
        if is_chosen(file.name, options) and (is_timed or options.check):
            yield Model(name if is_timed else file.stem, "float32", file, arrays, arrays, 1e-4)
        for form, (group, tolerance) in FORMS.items():
            made = options.models / "forms" / f"{name}.{form}.onnx"
            if not (is_timed and group in options.groups and is_chosen(made.name, options)):
                continue
            if not made.exists():
                made.parent.mkdir(exist_ok=True)
                script("engine_forms.py", form, file, arrays, made)
            if made.stat().st_size > 0:
                yield Model(made.stem, group, made, arrays, None, tolerance)


def published_models(options: argparse.Namespace) -> Iterator[Model]:
    for file in sorted(path for folder in options.published for path in folder.glob("*/model.*")):
        name = file.parent.name
        if not is_chosen(name, options):
            continue
        group, tolerance = "published", 1e-3
        if file.suffix == ".tflite":
            if not any(group in options.groups for group, _ in TFLITE.values()):
                continue
            group, tolerance = TFLITE[peer("arithmetic", file).answer]
        inputs, outputs = file.with_name("inputs.npz"), file.with_name("outputs.npz")
        yield Model(name, group, file, inputs, outputs, tolerance)


class StoredModel:
    """A model, imported into a store of its own and repaired."""

    def __init__(self, program: str, model: Model, folder: Path) -> None:
        self.model = model
        self.folder = folder
        self.inputs = model.inputs
        self.outputs = folder / "outputs.npz"
        self.peer_outputs = folder / "peer.npz"
        self.expected = model.expected or self.peer_outputs
        self.command = [program, "--db", folder / "models.db", "--json"]
        call(*self.command, "import", model.file, "--name", "m", "--fix")
        if model.inputs.name != "inputs.npz":
            self.inputs = folder / "inputs.npz"
            peer("split", model.file, model.inputs, self.inputs)

    def run(self, *options: object) -> Child:
        return call(*self.command, "run", "m", "--inputs", self.inputs, *options)

    def run_peer(self, threads: int, seconds: float) -> Child:
        return peer("measure", self.model.file, self.inputs, threads, seconds, self.peer_outputs)

    def check_outputs(self, engine: str, outputs: Path) -> float:
        error = peer("error", outputs, self.expected).answer
        if not error <= self.model.tolerance:
            raise ModelError(f"the outputs of {engine} are off by {error:.1e}")
        return error

    def check(self) -> str:
        if not self.model.expected:
            self.run_peer(1, 0)
        self.run("-o", self.outputs)
        line = f"{self.model.name:32} error {self.check_outputs('modelrepo', self.outputs):.1e}"
        if self.model.group != "float32":
            return line
        given, self.inputs = self.inputs, self.folder / "resized.npz"
        self.expected = self.folder / "expected.npz"
        if peer("resize", self.model.file, given, self.inputs, self.expected).answer:
            self.run("-o", self.outputs)
            line += (
                f", at batch 3 and length 17 {self.check_outputs('modelrepo', self.outputs):.1e}"
            )
        return line

    def measure(self, threads: int, options: argparse.Namespace) -> tuple[Figures, Figures]:
        """Our figures and the peer's."""
        ours, theirs = Figures(), Figures()
        warm_key = "min_cpu_ms" if options.cpu_time else "min_ms"
        cold_key = "cold_cpu_ms" if options.cpu_time else "cold_ms"
        for turn in range(options.rounds):
            child = self.run_peer(threads, options.seconds)
            theirs.add(child.answer[warm_key], child.answer[cold_key], child.peak_bytes)
            # Replacing a file makes some file systems wait for the disk.
            self.outputs.unlink(missing_ok=True)
            cold = self.run("--threads", threads, "-o", self.outputs)
            if turn == 0:
                self.check_outputs("modelrepo", self.outputs)
            # XNNPACK's integers are not those of the reference kernels.
            if turn == 0 and self.model.expected and self.model.group != "tflite-integer":
                self.check_outputs("the peer", self.peer_outputs)
            if theirs.warm_ms < SHORTEST_MS:
                break
            cold_ms = cold.cpu_milliseconds if options.cpu_time else cold.milliseconds
            # As many runs as the peer's, unless that would take very long.
            runs = min(child.answer["runs"], max(2, round(20e3 * options.seconds / cold_ms)))
            warm = self.run("--threads", threads, "--bench", runs)
            ours.add(warm.answer[warm_key], cold_ms, cold.peak_bytes)
        return ours, theirs


@dataclass
class Row:
    model: Model
    warm: float
    cold: float
    memory: float


class Table:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.left_out: dict[str, None] = {}
        print(
            "| Model | Threads | Warm ms | Peer | Ratio | Cold ms | Peer | Ratio "
            "| Peak MB | Peer |\n|---" + "|--:" * 9 + "|"
        )

    def add(self, model: Model, threads: int, ours: Figures, theirs: Figures) -> None:
        if theirs.warm_ms < SHORTEST_MS:
            self.left_out[model.name] = None
            return
        warm, cold = theirs.warm_ms / ours.warm_ms, theirs.cold_ms / ours.cold_ms
        self.rows.append(Row(model, warm, cold, theirs.peak_bytes / ours.peak_bytes))
        print(
            f"| {model.name:28} | {threads} "
            f"| {ours.warm_ms:6.2f} | {theirs.warm_ms:6.2f} | {warm:.2f} "
            f"| {ours.cold_ms:4.0f} | {theirs.cold_ms:4.0f} | {cold:.2f} "
            f"| {ours.peak_bytes / MB:3.0f} | {theirs.peak_bytes / MB:3.0f} |",
            flush=True,
        )

    def summarise(self) -> None:
        mean = statistics.geometric_mean
        print("\nThe peer's figure over modelrepo's, as geometric means:\n")
        print("| Group | Models | Warm | Cold | Peak | Worst warm |\n|---|--:|--:|--:|--:|---|")
        for group, title in GROUPS.items():
            if rows := [row for row in self.rows if row.model.group == group]:
                worst = min(rows, key=lambda row: row.warm)
                print(
                    f"| {title} | {len({row.model.name for row in rows})} "
                    f"| {mean(row.warm for row in rows):.2f} "
                    f"| {mean(row.cold for row in rows):.2f} "
                    f"| {mean(row.memory for row in rows):.1f} "
                    f"| {worst.warm:.2f}, {worst.model.name} |"
                )
        if self.left_out:
            print(f"\nChecked, but under {SHORTEST_MS} ms in the peer: {', '.join(self.left_out)}")


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--models", type=Path, help="the benchmark models")
    parser.add_argument("--published", nargs="+", type=Path, default=[], help="folders of models")
    parser.add_argument("--check", action="store_true", help="only check outputs, of every file")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--only", nargs="+", default=[""], help="words that names must hold")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--cpu-time", action="store_true", help="on one thread, for a busy machine")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="of warm runs in each round")
    options = parser.parse_args()
    if options.cpu_time:
        options.threads = [1]
    return options


def main() -> None:
    options = read_options()
    try:
        models = [
            *(benchmark_models(options) if options.models else ()),
            *published_models(options),
        ]
    except ModelError as error:
        sys.exit(f"failed: {error}")
    models = [model for group in GROUPS for model in models if model.group == group]
    models = [model for model in models if model.group in options.groups]
    if not models:
        sys.exit("no models were found; see docs/performance.md")

    table = None if options.check else Table()
    failures = []
    crashes = []
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            try:
                stored = StoredModel(options.program, model, Path(folder))
                if table is None:
                    print(stored.check(), flush=True)
                    continue
                for threads in options.threads:
                    table.add(model, threads, *stored.measure(threads, options))
            except PeerCrashError:
                crashes.append(model.name)
            except ModelError as error:
                failures.append(f"{model.name} failed, and is in no mean: {error}")
    if table:
        table.summarise()
    if crashes:
        print(f"\nNeither checked nor timed, since the peer crashes: {', '.join(crashes)}")
    sys.stdout.flush()
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
