"""Compares NAME.npz in this folder with LiteRT's outputs for each published TFLite model.

Usage: published.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np


def matches(got: np.ndarray, want: np.ndarray) -> bool:
    if (got.shape, got.dtype) != (want.shape, want.dtype) or want.dtype.kind != "f":
        return got.dtype == want.dtype and np.array_equal(got, want)
    return bool(np.abs(got - want).max() <= 1e-3 * np.abs(want).max())


def main() -> int:
    folders = sorted(model.parent for model in Path(sys.argv[1]).glob("*/model.tflite"))
    wrong = [
        f"{folder.name}: {name}"
        for folder in folders
        for name, want in np.load(folder / "outputs.npz").items()
        if not matches(np.load(f"{folder.name}.npz")[name], want)
    ]
    print(f"{len(folders)} models; wrong: {wrong}")
    return 1 if wrong or not folders else 0


if __name__ == "__main__":
    sys.exit(main())
