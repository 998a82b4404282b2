"""Holds generated test folders to ONNX's checker and to ONNX Runtime without its optimiser.

usage: against_onnx.py FOLDER...
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel


def arrays(folder: Path, side: str) -> dict[str, np.ndarray]:
    tensors = map(onnx.load_tensor, folder.glob(f"test_data_set_0/{side}_*.pb"))
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


def check(folder: Path) -> str:
    model = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    expected = arrays(folder, "output")
    try:
        session = ort.InferenceSession(model.SerializeToString(), options)
    except NoKernel:
        return "without a kernel"
    actual = session.run(list(expected), arrays(folder, "input"))
    for got, want in zip(actual, expected.values(), strict=True):
        bound = 1e-3 * max(1, np.abs(want.astype(float)).max())
        np.testing.assert_allclose(got, want, rtol=0, atol=bound, strict=True)
    return "agree"


counts = Counter()
for folder in map(Path, sys.argv[1:]):
    try:
        counts[check(folder)] += 1
    except Exception as error:
        counts["wrong"] += 1
        print(folder.name, " ".join(str(error).split())[:300])
print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
sys.exit(counts["wrong"] > 0 or counts["agree"] < 0.8 * counts.total())
