"""The resident protocol of docs/runtimes.md, for the adapters beside this file."""

import json
import os
import sys
import zipfile
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Inputs = dict[str, Array]
# Gives the outputs in the model's order. None stands for one that the runtime has lost.
Run = Callable[[Inputs], Sequence[Array | None]]

MAX_MESSAGE_BYTES = 480


@dataclass(frozen=True)
class Request:
    model: str
    inputs: Inputs
    input_names: list[str]
    output_names: list[str]
    output_dtypes: list[str]
    options: dict[str, str]
    scratch: Path  # removed after the request
    step: int  # past 0, state inside the model goes on from the request before
    signature: str | None  # None for the first


def per_model(request: Request) -> Hashable:
    return request.model


def per_shapes(request: Request) -> Hashable:
    """For a runtime that prepares a model for inputs of one size."""
    return request.model, tuple((array.shape, array.dtype) for array in request.inputs.values())


def per_request(request: Request) -> Hashable:
    """For a runtime that keeps a model's state from one run to the next, and must lose it."""
    return object()


def reply(text: str) -> None:
    line = " ".join(text.split()).encode(errors="replace")[:MAX_MESSAGE_BYTES]
    sys.stdout.flush()
    os.write(1, b"modelrepo: " + line + b"\n")


def read_request(line: bytes) -> tuple[Request, Path]:
    model, inputs, outputs, text = map(os.fsdecode, line.split(b"\t"))
    details = json.loads(text)
    with np.load(inputs) as arrays:
        request = Request(
            model=model,
            inputs=dict(arrays),
            input_names=[tensor["name"] for tensor in details["inputs"]],
            output_names=[tensor["name"] for tensor in details["outputs"]],
            output_dtypes=[tensor["dtype"] for tensor in details["outputs"]],
            options=details["options"],
            scratch=Path(outputs).parent,
            step=details["step"],
            signature=details["signature"],
        )
    return request, Path(outputs)


def write_outputs(path: Path, names: list[str], arrays: Sequence[Array | None]) -> None:
    if len(arrays) != len(names):
        raise ValueError(f"it gave {len(arrays)} outputs, and the model has {len(names)}")
    # np.savez would take an output called "file" for its own parameter.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in dict(zip(names, arrays, strict=True)).items():
            if array is not None:
                with archive.open(name + ".npy", "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)


def serve(
    version: str,
    load: Callable[[Request], Run],
    reuse: Callable[[Request], Hashable] = per_model,
    takes_options: bool = False,
) -> None:
    """Serves requests until stdin ends. A model stays loaded for as long as `reuse` is equal,
    and for the steps that follow."""
    loaded: dict[Hashable, Run] = {}
    reply(f"ready {version}")
    for line in sys.stdin.buffer:
        request, outputs = read_request(line)
        if request.options and not takes_options:
            reply("fatal it takes no --runtime-option")
            continue
        try:
            key = reuse(request), request.signature, tuple(request.options.items())
            if request.step == 0 and key not in loaded:
                loaded.clear()
                loaded[key] = load(request)
            if not loaded:
                raise RuntimeError("the state of the step before is lost")
            (run,) = loaded.values()
            write_outputs(outputs, request.output_names, run(request.inputs))
        except Exception as error:  # each runtime has exceptions of its own
            loaded.clear()
            reply(f"error {str(error) or type(error).__name__}")
        else:
            reply("ok")
