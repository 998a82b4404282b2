"""Times modelrepo against ONNX Runtime on a folder of models, and checks the outputs of both.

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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOLERANCE = 1e-4  # of an output's largest value
WARM_SECONDS = 0.5  # for each engine, in each round
MB = 1e6


@dataclass
class Child:
    answer: Any
    milliseconds: float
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


def call(*words: object) -> Child:
    command = [str(word) for word in words]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    milliseconds = (time.perf_counter() - start) * 1e3
    if process.returncode != 0:
        sys.exit(f"failed: {' '.join(command)}")
    return Child(json.loads(output), milliseconds, usage.ru_maxrss * 1024)


def peer(*words: object) -> Child:
    return call(sys.executable, Path(__file__).with_name("engine_peer.py"), *words)


class StoredModel:
    """A model, imported into a store of its own and repaired."""

    def __init__(self, program: str, model: Path, folder: Path) -> None:
        self.model = model
        self.expected = model.with_name(model.name.split(".")[0] + ".npz")
        self.folder = folder
        self.inputs = folder / "inputs.npz"
        self.outputs = folder / "outputs.npz"
        self.command = [program, "--db", folder / "models.db", "--json"]
        call(*self.command, "import", model, "--name", "m", "--fix")
        peer("split", model, self.expected, self.inputs)

    def run(self, *options: object) -> Child:
        return call(*self.command, "run", "m", "--inputs", self.inputs, *options)

    def check_outputs(self, engine: str) -> float:
        error = peer("error", self.outputs, self.expected).answer
        if not error <= TOLERANCE:
            sys.exit(f"{self.model.name}: the outputs of {engine} are off by {error:.1e}")
        return error

    def check(self) -> str:
        self.run("-o", self.outputs)
        line = f"{self.model.name:32} error {self.check_outputs('modelrepo'):.1e}"
        given, self.inputs = self.inputs, self.folder / "resized.npz"
        self.expected = self.folder / "expected.npz"
        if peer("resize", self.model, given, self.inputs, self.expected).answer:
            self.run("-o", self.outputs)
            line += f", at batch 3 and length 17 {self.check_outputs('modelrepo'):.1e}"
        return line

    def measure(self, threads: int, rounds: int) -> tuple[Figures, Figures]:
        """Our figures and ONNX Runtime's."""
        ours, theirs = Figures(), Figures()
        trial = self.run("--threads", threads, "--bench", 2).answer
        runs = max(4, round(WARM_SECONDS * 1e3 / trial["min_ms"]))
        for turn in range(rounds):
            child = peer("measure", self.model, self.inputs, threads, runs, self.outputs)
            theirs.add(child.answer["min_ms"], child.answer["cold_ms"], child.peak_bytes)
            if turn == 0:
                self.check_outputs("ONNX Runtime")
            self.outputs.unlink()  # replacing a file makes some file systems wait for the disk
            cold = self.run("--threads", threads, "-o", self.outputs)
            warm = self.run("--threads", threads, "--bench", runs)
            ours.add(warm.answer["min_ms"], cold.milliseconds, cold.peak_bytes)
            if turn == 0:
                self.check_outputs("modelrepo")
        return ours, theirs


class Table:
    def __init__(self) -> None:
        self.warm: list[float] = []
        self.cold: list[float] = []
        self.memory: list[float] = []
        print(
            "| Model | Threads | Warm ms | ORT | Ratio | Cold ms | ORT | Ratio "
            "| Peak MB | ORT |\n|---" + "|--:" * 9 + "|"
        )

    def add(self, name: str, threads: int, ours: Figures, theirs: Figures) -> None:
        self.warm.append(theirs.warm_ms / ours.warm_ms)
        self.cold.append(theirs.cold_ms / ours.cold_ms)
        self.memory.append(theirs.peak_bytes / ours.peak_bytes)
        print(
            f"| {name:18} | {threads} "
            f"| {ours.warm_ms:6.2f} | {theirs.warm_ms:6.2f} | {self.warm[-1]:.2f} "
            f"| {ours.cold_ms:4.0f} | {theirs.cold_ms:4.0f} | {self.cold[-1]:.2f} "
            f"| {ours.peak_bytes / MB:3.0f} | {theirs.peak_bytes / MB:3.0f} |",
            flush=True,
        )

    def summarise(self) -> None:
        print("\nONNX Runtime's figure over modelrepo's:")
        for label, ratios in ("Warm", self.warm), ("Cold", self.cold), ("Peak", self.memory):
            mean = statistics.geometric_mean(ratios)
            print(f"{label}: geometric mean {mean:.2f}, least {min(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("models", type=Path)
    parser.add_argument("--check", action="store_true", help="only check outputs, of every file")
    parser.add_argument("--only", nargs="+", default=[""], help="words that file names must hold")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    models = [
        path
        for path in sorted(options.models.glob("*.onnx"))
        if any(word in path.name for word in options.only)
        and (options.check or ".dynamo." not in path.name)
    ]
    if not models:
        sys.exit(f"no models in {options.models}")

    table = None if options.check else Table()
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            stored = StoredModel(options.program, model, Path(folder))
            if table is None:
                print(stored.check(), flush=True)
                continue
            for threads in options.threads:
                ours, theirs = stored.measure(threads, options.rounds)
                table.add(model.name.split(".")[0], threads, ours, theirs)
    if table:
        table.summarise()


if __name__ == "__main__":
    main()
