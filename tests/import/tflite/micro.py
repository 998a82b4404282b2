"""Holds check and fix to TFLite Micro (the package tflite-micro) on random offline memory plans.

Usage: micro.py MODELREPO COUNT

A plan runs right if it gives the bits that the same graph gives under the runtime's own plan.
Words in capitals are failures.
"""

import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import files
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from litert import Bench
from tflite_micro import runtime

SHAPE = (4, 4)
TENSOR_BYTES = 64
ALIGNMENT = 16
ARENA_BYTES = 1 << 16
# No function is flat anywhere, so that damage shows.
OPERANDS = {
    "NEG": "{}",
    "SIN": "{}",
    "ADD": "{} {}",
    "MUL": "{} {}",
    "RESHAPE": "{} shape",
    "TRANSPOSE": "{} order",
    "FULLY_CONNECTED": "{} weight",
}


def draw_graph(draw: random.Random) -> schema.ModelT:
    model = files.new_model()
    main = files.Subgraph(model, "FLOAT32", SHAPE)
    main.constant("shape", np.array(SHAPE, np.int32))
    main.constant("order", np.array([1, 0], np.int32))
    main.constant("weight", np.float32([draw.gauss(0, 0.5) for _ in range(16)]).reshape(SHAPE))
    values, unread = ["x", "y", "t0"], ["t0"]
    main.add("SUB", "x y", "t0")
    for index in range(1, draw.randint(3, 10)):
        op = draw.choice(list(OPERANDS))
        operands = OPERANDS[op].format(draw.choice(values[-2:]), draw.choice(values))
        main.add(op, operands, f"t{index}")
        values.append(f"t{index}")
        unread = [name for name in [*unread, values[-1]] if name not in operands.split()]
    main.finish("x y", " ".join(unread))
    return model


def add_plan(model: schema.ModelT, draw: random.Random) -> None:
    """Each tensor has bytes of its own, but for a few that are moved or left to the runtime."""
    tensors = model.subgraphs[0].tensors
    planned = [index for index, tensor in enumerate(tensors) if not tensor.buffer]
    offsets = [-1] * len(tensors)
    for place, index in enumerate(planned):
        offsets[index] = place * TENSOR_BYTES if draw.random() < 0.9 else -1
    for index in draw.sample(planned, draw.randint(1, 3)):
        step = draw.choice([ALIGNMENT, TENSOR_BYTES])
        offsets[index] = draw.randrange(0, len(planned) * TENSOR_BYTES, step)
    words = np.array([1, 1, len(offsets), *offsets], np.int32)
    model.metadata = [schema.MetadataT("OfflineMemoryAllocation", len(model.buffers))]
    model.buffers.append(schema.BufferT(words.view(np.uint8)))


def run(data: bytes, output_count: int) -> list[bytes]:
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=ARENA_BYTES)
    for index in range(2):
        interpreter.set_input(np.random.default_rng(index).random(SHAPE, np.float32), index)
    interpreter.invoke()
    return [interpreter.get_output(index).tobytes() for index in range(output_count)]


def judge(bench: Bench, seed: int) -> list[str]:
    draw = random.Random(seed)
    model = draw_graph(draw)
    output_count = len(model.subgraphs[0].outputs)
    expected = run(files.pack(model), output_count)
    add_plan(model, draw)
    path = bench.write(f"plan{seed}", model)
    right = run(path.read_bytes(), output_count) == expected
    if not json.loads(bench.call("check", path, "--json"))["hazards"]:
        return ["right, clean" if right else "MISSED"]
    fixed = bench.export(path, "--fix")
    repaired = run(fixed.read_bytes(), output_count) == expected
    return [f"{'right' if right else 'wrong'}, flagged", "repaired" if repaired else "NOT REPAIRED"]


def main() -> int:
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(sys.argv[1]).resolve(), Path(folder))
        for seed in range(int(sys.argv[2])):
            words = judge(bench, seed)
            counts.update(words)
            if words not in (["right, clean"], ["wrong, flagged", "repaired"]):
                print(f"seed {seed}: {'; '.join(words)}")
    print("; ".join(f"{count} {words}" for words, count in sorted(counts.items())))
    return any(map(str.isupper, counts)) or not counts["right, clean"] or not counts["repaired"]


if __name__ == "__main__":
    sys.exit(main())
