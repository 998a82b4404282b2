"""Writes the onnx package's node tests as test folders, which its wheel no longer holds.

usage: write_node_tests.py FOLDER
"""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node
from onnx.backend.test.case.test_case import TestCase


def serialised(value: Any, declared: onnx.ValueInfoProto) -> bytes:  # noqa: ANN401
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    convert = {
        "tensor_type": numpy_helper.from_array,
        "sequence_type": numpy_helper.from_list,
        "optional_type": numpy_helper.from_optional,
    }[declared.type.WhichOneof("value")]
    return convert(value, declared.name).SerializeToString()


def write(case: TestCase, folder: Path) -> None:
    assert case.model
    assert case.data_sets
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for side, values, ends in ("input", inputs, graph.input), ("output", outputs, graph.output):
            for i, value in enumerate(values):
                (data / f"{side}_{i}.pb").write_bytes(serialised(value, ends[i]))


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)  # some cases overflow on purpose
    for collected in node.collect_testcases(None):
        write(collected, Path(sys.argv[1], collected.name))
