"""Times `import` against copying, syncing and hashing the same files, and takes its peak memory.

It does so for a model file, and for a model with external data that is ten times its size.
usage: import_speed.py PROGRAM MODEL.onnx
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
from onnx import TensorProto, helper

ROUNDS = 5
LARGE_WEIGHTS = 40
COPY_SYNC_HASH = 'cp "$1" "$2" && sync "$2" && openssl dgst -sha256 "$2"'


def seconds_of(command: list[str | Path]) -> float:
    os.sync()
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def write_large_model(folder: Path, size: int) -> tuple[Path, Path]:
    """Gives a sum of random weights, and the file of about `size` bytes that holds them."""
    count = size // LARGE_WEIGHTS // 4
    data = folder / "large.data"
    weights = []
    with data.open("wb") as file:
        for index in range(LARGE_WEIGHTS):
            weight = TensorProto(name=f"w{index}", data_type=TensorProto.FLOAT, dims=[count])
            weight.data_location = TensorProto.EXTERNAL
            place = {"location": data.name, "offset": file.tell(), "length": 4 * count}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            file.write(os.urandom(4 * count))
    node = helper.make_node("Sum", [weight.name for weight in weights], ["y"])
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [count])
    model = folder / "large.onnx"
    onnx.save(helper.make_model(helper.make_graph([node], "large", [], [output], weights)), model)
    return model, data


def measure(program: str, model: Path, data: Path, folder: Path) -> float:
    """Prints one row, and gives the median time of the import."""
    output, memory = folder / "output", folder / "memory"
    # A child of this process would inherit its peak, so time(1) stands in between.
    importing = ["time", "-f", "%M", "-o", memory, program, "--db", output, "import", model]
    imports, copies, peaks = [], [], []
    for _ in range(ROUNDS):
        copies.append(seconds_of(["sh", "-c", COPY_SYNC_HASH, "sh", data, output]))
        output.unlink()
        imports.append(seconds_of(importing))
        output.unlink()
        peaks.append(int(memory.read_text()) * 1024)
    ours, theirs = statistics.median(imports), statistics.median(copies)
    print(
        f"{data.stat().st_size / 1e6:6.0f} MB  import {ours:6.2f} s  cp + sync + dgst"
        f" {theirs:6.2f} s  ratio {ours / theirs:.2f}  peak {max(peaks) / 1e6:.0f} MB",
        flush=True,
    )
    return ours


def main(program: str, model: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = measure(program, model, model, folder)
        large = measure(program, *write_large_model(folder, 10 * model.stat().st_size), folder)
    print(f"ten times the size takes {large / small:.1f} times as long")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
