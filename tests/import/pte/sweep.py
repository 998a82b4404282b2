"""Holds check, fix and the engine to ExecuTorch on random programs from its exporter.

usage: sweep.py MODELREPO CACHE COUNT

Each program is judged as exported, and with one offset changed. It runs right if ExecuTorch gives
eager PyTorch's outputs in consecutive calls that take every branch. CACHE keeps the exports.

A kernel that writes over part of its own operand may happen to read each element first. ExecuTorch
does not promise that, so these findings do not count towards MAX_FALSE_ALARMS. The share that is
printed includes them.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import programs
import torch
from executorch.runtime import Runtime

MAX_FALSE_ALARMS = 0.02
SPARED = "right by the order of a kernel's loop, flagged"
MODELREPO = os.path.abspath(sys.argv[1])
Case = dict[str, Any]
Array = np.ndarray
Outputs = list[list[Array]]  # of each call


def case_of(seed: int, cache: Path) -> Case:
    path, source = cache / f"{seed}.pt", programs.draw_source(seed)
    if path.exists() and (case := torch.load(path))["source"] == source:
        return dict(case)
    torch.manual_seed(seed)
    model, calls = programs.build(source), programs.draw_calls()
    program = programs.export(model, calls[0], run_reinplace_pass=seed % 2 == 1)
    case = {
        "source": source,
        "program": program,
        "edited": programs.change_one_offset(program, random.Random(seed)),
        "calls": calls,
        "expected": [[y.clone() for y in model(*[x.clone() for x in call])] for call in calls],
    }
    torch.save(case, path)
    torch._dynamo.reset()
    return case


def arrays(calls: list[list[torch.Tensor]]) -> Outputs:
    return [[x.numpy() for x in call] for call in calls]


def agree(actual: Outputs | None, expected: Outputs, tolerance: float = 1e-4) -> bool:
    return actual is not None and all(
        np.allclose(a, b, rtol=tolerance, atol=tolerance)
        for call, wanted in zip(actual, expected, strict=True)
        for a, b in zip(call, wanted, strict=True)
    )


def execute(data: bytes, calls: list[list[Array]]) -> Outputs:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    program = Runtime.get().load_program(data)
    method = program.load_method("forward")
    return [
        [y.numpy().copy() for y in method.execute([*map(torch.tensor, call)])] for call in calls
    ]


class Worker:
    """The runtime in a process of its own, since a wrong plan can make it abort."""

    pool: ProcessPoolExecutor | None = None

    def run(self, path: Path, case: Case) -> Outputs | None:
        self.pool = self.pool or ProcessPoolExecutor(1, get_context("fork"))
        try:
            return self.pool.submit(execute, path.read_bytes(), arrays(case["calls"])).result()
        except BrokenProcessPool:
            self.pool = None
        except RuntimeError:
            pass
        return None


def modelrepo(*arguments: object, allowed: tuple[int, ...] = (0, 1)) -> Any:
    done = subprocess.run([MODELREPO, *map(str, arguments), "--json"], capture_output=True)
    if done.returncode not in allowed:
        raise RuntimeError(f"{arguments}: {done.stderr.decode()}")
    return json.loads(done.stdout)


def engine_outputs(path: Path, case: Case) -> Outputs:
    """Of the graph in the file, with a buffer for each tensor."""
    count = len(case["calls"])
    for call, inputs in enumerate(case["calls"]):
        np.savez(f"in/{call}.npz", **{f"input_{k}": x.numpy() for k, x in enumerate(inputs)})
    options = ["--unverified", "--steps", count, "--inputs", "in/", "-o", "out/"]
    shutil.rmtree("out", ignore_errors=True)
    modelrepo("run", path, *options, allowed=(0,))
    files = [dict(np.load(f"out/sample_{call}.npz")) for call in range(count)]
    return [[file[f"output_{k}"] for k in range(len(file))] for file in files]


def judge(form: str, case: Case, runtime: Worker) -> list[str]:
    """The program comes before its edited form. Words in capitals are failures."""
    path = Path("model.pte")
    path.write_bytes(case[form])
    hazards = modelrepo("check", path)["hazards"]
    expected, actual = arrays(case["expected"]), runtime.run(path, case)
    right = agree(actual, expected)
    # Damage to the low bits of a float is within any tolerance.
    exact = case.setdefault("right outputs", actual) if right else None
    slightly_wrong = exact is not None and not agree(actual, exact, tolerance=0)
    right &= not slightly_wrong
    if not hazards:
        if slightly_wrong or not agree(actual, engine_outputs(path, case)):
            return ["ENGINE DIFFERS" if right else "MISSED"]
        return ["right, clean" if right else "wrong, but a right plan for another graph"]
    verdict = "right, flagged" if right else "wrong, flagged"
    if right and all(hazard["node"] and hazard["node"] == hazard["reader"] for hazard in hazards):
        verdict = SPARED
    Path("models.db").unlink(missing_ok=True)
    modelrepo("import", path, "--name", "m")
    if modelrepo("fix", "m")["unrepaired"]:
        return [verdict, "repair refused"]
    modelrepo("export", "m", "-o", "fixed.pte", allowed=(0,))
    fixed = Path("fixed.pte")
    if modelrepo("check", fixed)["hazards"]:
        return [verdict, "REPAIR FLAGGED"]
    actual = runtime.run(fixed, case)
    if agree(actual, expected):
        return [verdict, "repaired"]
    is_graph = agree(actual, engine_outputs(path, case))
    return [verdict, "repaired, but of another graph" if is_graph else "REPAIR WRONG"]


def main() -> int:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    cache = Path(sys.argv[2]).resolve() / version("executorch")
    cache.mkdir(parents=True, exist_ok=True)
    counts: dict[str, Counter[str]] = {"program": Counter(), "edited": Counter()}
    runtime = Worker()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.mkdir("in")
        for seed in range(int(sys.argv[3])):
            case = case_of(seed, cache)
            for form, count in counts.items():
                words = judge(form, case, runtime)
                count.update(words)
                if words not in (["right, clean"], ["wrong, flagged", "repaired"]):
                    print(f"seed {seed}, {form}: {'; '.join(words)}", flush=True)
    failed = False
    for form, count in counts.items():
        print(f"{form}: " + "; ".join(f"{n} {words}" for words, n in sorted(count.items())))
        right = count["right, clean"] + count["right, flagged"]
        flagged, total = count["right, flagged"] + count[SPARED], right + count[SPARED]
        share = flagged / max(total, 1)
        print(f"{form}: {flagged} of {total} that run right are flagged ({share:.1%})")
        failed |= any(words.isupper() for words in count)
        failed |= count["right, flagged"] > MAX_FALSE_ALARMS * right
    return failed


if __name__ == "__main__":
    sys.exit(main())
