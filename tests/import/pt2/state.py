"""Exports modules that change their buffers, with what PyTorch gives in each of several steps."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

STEPS = 4


class Stateful(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.a = torch.nn.Buffer(torch.randn(2, 3))
        self.b = torch.nn.Buffer(torch.randn(2, 3))
        self.at = torch.nn.Buffer(torch.zeros(1, dtype=torch.int64))


class Cache(Stateful):
    def forward(self, x: Tensor) -> Tensor:
        self.a.index_copy_(1, self.at % 3, x[:, :1])
        self.at.add_(1)
        return (x.T @ self.a).softmax(-1)


class Delay(Stateful):
    """One new value is another buffer, and the other is the input."""

    def forward(self, x: Tensor) -> Tensor:
        y = x - self.a
        self.a.copy_(self.b)
        self.b.copy_(x)
        return y


class Twins(Stateful):
    """One tensor is the new value of two buffers, and an output."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.a * self.b + x
        self.a.copy_(y)
        self.b.copy_(y)
        return y


class Converted(Stateful):
    """The new values have another shape and another type than their buffers."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.a * self.at + x
        self.a.copy_(x[0])
        self.at.copy_(x[1, :1] * 9)
        return y


def export(folder: Path, model: torch.nn.Module) -> None:
    steps = torch.randn(STEPS, 2, 3)
    exported = torch.export.export(model, (steps[0].clone(),)).run_decompositions()
    for part in "inputs", "outputs":
        (folder / part).mkdir(parents=True)
    torch.export.save(exported, folder / "model.pt2")
    signature = exported.graph_signature
    for index, x in enumerate(steps):
        outputs = {signature.user_outputs[0]: model(x)}
        new = dict(model.named_buffers())
        if isinstance(model, Converted):  # the file gives them before they are converted
            new = {"a": x[0], "at": x[1, :1] * 9}
        outputs |= {name: new[of] for name, of in signature.buffers_to_mutate.items()}
        np.savez(folder / f"inputs/{index}.npz", x=x.numpy())
        np.savez(folder / f"outputs/{index}.npz", **{k: v.numpy() for k, v in outputs.items()})


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for kind in Cache, Delay, Twins, Converted:
        export(Path(sys.argv[1], kind.__name__.lower()), kind())
