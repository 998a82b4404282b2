"""What a Session adds to each call, and whether its memory stays flat. usage: session.py PROGRAM"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import modelrepo

CALLS = 100_000
MODEL = """<ir_version: 8, opset_import: ["": 17]>
small (float[1,16] x, float[16,16] w) => (float[1,16] y) { t = MatMul(x, w) y = Relu(t) }"""


def microseconds(run, calls):
    start = time.process_time()
    for _ in range(calls):
        run()
    return (time.process_time() - start) / calls * 1e6


def resident_kb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() // 1024


def main(program, path):
    onnx.save(onnx.parser.parse_model(MODEL), path)
    inputs = {"x": np.ones((1, 16), np.float32), "w": np.ones((16, 16), np.float32)}
    timing = subprocess.check_output(
        [program, "run", path, "--bench=1000", "--target=none", "--json"]
    )
    engine = json.loads(timing)["median_ms"] * 1e3
    session = modelrepo.Session(path, threads=1)
    peer = onnxruntime.InferenceSession(path)
    assert np.array_equal(session.run(inputs)["y"], peer.run(None, inputs)[0])

    microseconds(lambda: session.run(inputs), 1000)
    before = resident_kb()
    ours = microseconds(lambda: session.run(inputs), CALLS)
    grown = resident_kb() - before
    theirs = microseconds(lambda: peer.run(None, inputs), CALLS)
    print(f"the engine alone: {engine:.1f} us; a Session adds {ours - engine:.1f} us")
    print(f"a call takes {ours / theirs:.1f} times as long as ONNX Runtime's {theirs:.1f} us")
    print(f"memory grew by {grown} kB over {CALLS:,} calls")


with tempfile.TemporaryDirectory() as folder:
    main(sys.argv[1], f"{folder}/small.onnx")
