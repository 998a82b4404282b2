"""Holds the engine to ONNX Runtime on a pretrained sentence encoder, at several input sizes."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

VOCABULARY = 30522


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modelrepo", type=Path, help="the program")
    parser.add_argument("--source", default="hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
    args = parser.parse_args()
    rng = np.random.default_rng(0)

    with tempfile.TemporaryDirectory() as folder:

        def modelrepo(*words: str) -> None:
            command = [args.modelrepo.resolve(), *words, "--db", "models.db"]
            subprocess.run(command, cwd=folder, check=True)

        modelrepo("import", args.source, "--name", "encoder", "--target", "none")
        modelrepo("export", "encoder", "-o", "encoder.onnx")
        session = onnxruntime.InferenceSession(Path(folder, "encoder.onnx"))
        names = [output.name for output in session.get_outputs()]
        for batch, length in (1, 7), (3, 40), (2, 256):
            lengths = rng.integers(length // 2, length + 1, [batch, 1])
            inputs = {
                "input_ids": rng.integers(0, VOCABULARY, [batch, length]),
                "attention_mask": (np.arange(length) < lengths).astype(np.int64),
                "token_type_ids": rng.integers(0, 2, [batch, length]),
            }
            np.savez(Path(folder, "in.npz"), **inputs)
            np.savez(
                Path(folder, "out.npz"), **dict(zip(names, session.run(names, inputs), strict=True))
            )
            modelrepo(
                "record",
                "--case",
                f"{batch}x{length}",
                "--inputs",
                "in.npz",
                "--outputs",
                "out.npz",
                "encoder",
            )
        modelrepo("verify", "encoder")


if __name__ == "__main__":
    main()
