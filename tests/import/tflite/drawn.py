"""Draws operators from a seed, and holds modelrepo to LiteRT's reference kernels on them.

Usage: drawn.py MODELREPO SEED COUNT [NAME...]

Each operator is drawn COUNT times in each of its types. Integers must be equal.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import others
import quantised
import recurrent
from drawing import Drawing
from litert import Bench, interpret

DRAWS = quantised.DRAWS | recurrent.DRAWS | others.DRAWS


def difference(got: np.ndarray, want: np.ndarray) -> str:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"{got.dtype}{got.shape} for {want.dtype}{want.shape}"
    allowed = 1e-5 * np.abs(want).max(initial=1) if want.dtype.kind in "fc" else 0
    errors = np.abs(got.astype(complex) - want)
    wrong = np.count_nonzero(~(errors <= allowed))
    return f"{wrong} of {want.size} differ, by up to {errors.max():g}" if wrong else ""


def faults(bench: Bench, drawing: Drawing) -> Iterator[str]:
    model = bench.write("drawn", drawing.model)
    steps = 3 if any(tensor.isVariable for tensor in drawing.main.table.tensors) else 1
    try:
        want = interpret(model, drawing.inputs, drawing.kernels, steps)
        got = bench.run(model, drawing.inputs, "--steps", str(steps))
    except (RuntimeError, ValueError) as error:
        yield str(error)
        return
    for name, recipe in drawing.recipes.items():
        if wrong := difference(got[name], want[name]):
            yield f"{wrong}: {recipe}"


def main() -> int:
    program, seed, count, *names = sys.argv[1:]
    found = 0
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(program).resolve(), Path(folder))
        for name in names or DRAWS:
            draw, kinds = DRAWS[name]
            for kind in kinds:
                drawing = Drawing([int(seed), *f"{name} {kind}".encode()], kind)
                for _ in range(int(count)):
                    draw(drawing)
                wrong = list(faults(bench, drawing))
                if wrong:
                    print(f"{name} {kind}: {len(wrong)} faults, such as {wrong[0]}", flush=True)
                found += len(wrong)
    print(f"{found} faults")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
