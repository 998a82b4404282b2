#!/usr/bin/env python3
"""A runner for ONNX Runtime. Needs numpy and onnxruntime.

modelrepo verify --runner 'python3 onnxruntime_runner.py {model} {inputs} {outputs}'
"""

import sys
import zipfile

import numpy as np
import onnxruntime


def main(model: str, inputs: str, outputs: str) -> None:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    with np.load(inputs) as arrays:
        feed = dict(arrays)  # kept alive: an output that is also an input borrows its memory
    results = session.run(None, feed)
    named = dict(zip((output.name for output in session.get_outputs()), results, strict=True))
    # np.savez would take an output called "file" for its own parameter.
    with zipfile.ZipFile(outputs, "w") as archive:
        for name, array in named.items():
            with archive.open(name + ".npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
