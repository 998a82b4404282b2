"""Prints the rows of docs/noise.md for published models. Exits 1 if a verdict is not as expected.

usage: noise_published.py MODELREPO FOLDER SILERO_VAD.onnx

FOLDER is what export_published.py wrote.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from noise import PASSES, Table, altered, try_quantised

REAL = ("--runtime", "onnxruntime")


def write_chunks(folder: Path, count: int) -> None:
    """A voice-like buzz that swells and fades, at 16 kHz. Each chunk repeats 64 samples."""
    t = np.arange(512 * count + 64) / 16000
    phase = 2 * np.pi * (140 * t + 4 * np.sin(5 * t))
    buzz = sum(np.sin(k * phase) / k for k in range(1, 20)) * np.sin(4 * t) ** 2
    signal = (0.2 * buzz + np.random.default_rng(0).normal(0, 0.003, t.size)).astype(np.float32)
    for i in range(count):
        np.savez(folder / f"{i}.npz", input=signal[None, 512 * i : 512 * i + 576], sr=16000)


def try_state(table: Table, name: str, model: Path, steps: Path, state: str) -> None:
    given = (model, "--inputs", steps, "--state", state)
    count = len(list(steps.iterdir()))
    table.add(f"ONNX Runtime, {name}, {count} steps", PASSES, *given, *REAL, samples=count)
    flaw = altered("forgets", state.partition("=")[2].rstrip("*"), "7")
    table.add("State dropped at one step", ("wrong",), *given, *flaw, wrong_sample=7)


def main() -> int:
    table = Table(sys.argv[1])
    folder, silero = Path(sys.argv[2]), Path(sys.argv[3])

    def files(name: str) -> tuple[Path, Path]:
        return folder / f"{name}.onnx", folder / f"{name}.npz"

    with tempfile.TemporaryDirectory() as scratch:
        write_chunks(Path(scratch), 100)
        try_state(table, "silero-vad", silero, Path(scratch), "stateN=state")
        for name in "resnet18", "minilm":
            try_quantised(table, *files(name), Path(scratch, f"{name}.int8.onnx"))
    model, arrays = files("whisper_tiny")
    table.add("ONNX Runtime, whisper-tiny", PASSES, model, "--inputs", arrays, *REAL)
    model, steps = folder / "distilgpt2.onnx", folder / "distilgpt2"
    try_state(table, "distilgpt2", model, steps, "present.*=past.*")
    return 0 if table.show() else 1


if __name__ == "__main__":
    sys.exit(main())
