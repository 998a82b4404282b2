"""ncnn in float32, through its converter pnnx."""

import re
import subprocess
from importlib.metadata import distribution, version

import ncnn
import numpy as np
from resident import Array, Inputs, Request, Run, per_shapes, serve

PNNX = str(distribution("pnnx").locate_file("pnnx/pnnx"))  # importing the package needs PyTorch


def convert(request: Request) -> str:
    """Writes model.ncnn.* into the scratch folder, and gives the script that goes with them."""
    files = []
    for k, name in enumerate(request.input_names):
        files.append(f"in{k}.npy")
        np.save(request.scratch / files[-1], request.inputs[name])
    outputs = ["ncnnparam=model.ncnn.param", "ncnnbin=model.ncnn.bin", "ncnnpy=model_ncnn.py"]
    command = [PNNX, request.model, "fp16=0", "input=" + ",".join(files), *outputs]
    done = subprocess.run(command, cwd=request.scratch, capture_output=True, check=False)
    log = done.stderr.decode(errors="replace")
    if done.returncode != 0:
        raise RuntimeError(f"pnnx exited with status {done.returncode}: {log[-300:]}")
    # It exits with 0 after leaving out what it cannot convert.
    if lacks := re.findall(r"^todo (.*)", log, re.MULTILINE):
        raise RuntimeError(f"not supported by pnnx: {', '.join(lacks)}")
    return (request.scratch / "model_ncnn.py").read_text()


def batch_axis(script: str, call: str) -> dict[str, int]:
    """Only the generated script says which axis of a tensor is the batch."""
    found = re.search(rf"\b{call}.*batch_index=(\d+)", script)
    return {"batch_index": int(found[1])} if found else {}


def load(request: Request) -> Run:
    script = convert(request)
    net = ncnn.Net()
    for feature in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{feature}", False)
    stem = request.scratch / "model.ncnn"
    if net.load_param(f"{stem}.param") != 0 or net.load_model(f"{stem}.bin") != 0:
        raise RuntimeError("the converted model is not supported by ncnn")

    def run(inputs: Inputs) -> list[Array | None]:
        outputs: list[Array | None] = []
        with net.create_extractor() as extractor:
            for k, name in enumerate(request.input_names):
                array = inputs[name]
                data = array.astype(np.float32 if array.dtype.kind == "f" else np.int32, order="C")
                matrix = ncnn.Mat(data, **batch_axis(script, rf"in{k}\.numpy"))
                extractor.input(f"in{k}", matrix.clone())
            for k in range(len(request.output_names)):
                status, matrix = extractor.extract(f"out{k}")
                axis = batch_axis(script, rf"out{k}\.numpy")
                outputs.append(matrix.numpy(**axis).copy() if status == 0 else None)
        return outputs

    return run


serve(version("ncnn"), load, per_shapes)
