"""Repairs two published speech models, whose sizes depend on data, and runs the exports.

ONNX Runtime must give the same bits for each export as for its original, and the engine must
match it on the Piper voice.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

KOKORO = "hf://onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model.onnx"
PIPER = "hf://rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
Arrays = dict[str, np.ndarray]
rng = np.random.default_rng(0)


def kokoro_inputs(length: int) -> Arrays:
    return {
        "input_ids": rng.integers(1, 150, [1, length]),
        "style": rng.normal(0, 0.1, [1, 256]).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def piper_inputs(length: int) -> Arrays:
    """Piper draws noise, which the first and last of its scales turn off."""
    return {
        "input": rng.integers(1, 150, [1, length]),
        "input_lengths": np.array([length]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def speak(model: Path, feeds: list[Arrays]) -> list[np.ndarray]:
    """A copy can stand in the way of a fusion, which would change the rounding."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnxruntime.InferenceSession(model)  # It must load with the default optimisations too.
    session = onnxruntime.InferenceSession(model, options)
    return [session.run(None, feed)[0] for feed in feeds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modelrepo", type=Path, help="the program")
    parser.add_argument("--kokoro", default=KOKORO)
    parser.add_argument("--piper", default=PIPER)
    args = parser.parse_args()
    os.environ["MODELREPO_PYTHON"] = sys.executable

    with tempfile.TemporaryDirectory() as folder:

        def modelrepo(*words: str) -> None:
            command = [args.modelrepo.resolve(), *words, "--db", "models.db"]
            subprocess.run(command, cwd=folder, check=True)

        for name, inputs in ("kokoro", kokoro_inputs), ("piper", piper_inputs):
            modelrepo("import", getattr(args, name), "--name", name, "--target", "inplace", "--fix")
            modelrepo("export", f"{name}:1", "-o", "original.onnx")
            modelrepo("export", f"{name}:2", "-o", "fixed.onnx")
            modelrepo("check", "fixed.onnx", "--target", "inplace")
            feeds = [inputs(length) for length in (5, 12)]
            original, fixed = (
                speak(Path(folder, f"{m}.onnx"), feeds) for m in ("original", "fixed")
            )
            for want, got in zip(original, fixed, strict=True):
                assert np.isfinite(want).all() and want.any()
                np.testing.assert_array_equal(got, want, strict=True)
                print(f"{name}: the same {want.size} samples", flush=True)
            for feed in feeds if name == "piper" else []:
                np.savez(Path(folder, "inputs.npz"), **feed)
                case = ("--case", f"n{feed['input'].size}", "--inputs", "inputs.npz")
                modelrepo("record", name, *case, "--runtime", "onnxruntime")
        modelrepo("verify", "piper", "--tolerance", "measured")


if __name__ == "__main__":
    main()
