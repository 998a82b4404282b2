"""Exports small programs with PyTorch, each into a folder with its inputs and eager outputs.

Usage: against_torch.py FOLDER. The programs use the operators and the kinds of write that no
sample has. tests/import/pt2/test_pt2.sh runs them.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

Program = Callable[[Tensor], tuple[Tensor, ...]]


def layers(x: Tensor) -> tuple[Tensor, ...]:
    weight = x[:, :, :2, :3]
    return (
        F.conv2d(x, weight, padding="same"),
        F.conv2d(x, x[:, :2, :3, :3], x[0, 0, 0, :2], (2, 1), (1, 2), (1, 2), 2),
        F.conv2d(x[0], weight),
        F.conv_transpose2d(x[:, :2], weight, None, 2, 1, 1),
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, 2, padding=1, count_include_pad=False),
        F.avg_pool2d(x, 2, divisor_override=3),
        F.adaptive_avg_pool2d(x, (1, 1)).flatten(1),
        F.adaptive_avg_pool2d(x, (3, 4)),
        F.layer_norm(x, (5, 6)),
        torch._weight_norm(x, x[:, :1, :1, :1]),
        torch._weight_norm(x, x[:1, :1, :, :1], 2),
        torch._weight_norm(x, x[0, 0, 0, 0], -1),
        F.pad(x, (1, 2, 0, 1), value=0.5),
        F.pad(x, (1, 2, 2, 0), mode="reflect"),
        F.pad(x, (1, 2, 2, 0), mode="replicate"),
        F.interpolate(x, scale_factor=1.5),
        F.interpolate(x, size=(7, 4), mode="bilinear"),
        F.interpolate(x, scale_factor=1.5, mode="bilinear", align_corners=True),
        F.hardswish(x * 3, inplace=True) + F.hardsigmoid(x * 3) + F.leaky_relu(x),
        F.dropout(F.gelu(x, approximate="tanh"), 0.5, False, True).tanh(),
        x.softmax(1).mean((1, 2), keepdim=True),
        torch.cat([x, x**3.0 / 3], 2),
    )


def transformers(x: Tensor) -> tuple[Tensor, ...]:
    at = torch.arange(5)
    table = x[0, 0]
    steps = torch.diff(at * at, prepend=at[:1] - 1).ne(1).cumsum(-1)
    mask = (at[None] <= at[:, None]) & (steps[None] == steps[:, None]) & at.ge(1)
    rows = at.new_ones((2, 1))
    return (
        F.scaled_dot_product_attention(x, x, x, mask),
        F.scaled_dot_product_attention(x, x, x, x[..., :5], scale=0.3),
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
        F.embedding(at[None], table),
        table.gather(1, at[None].expand(3, -1)),
        torch.addmm(table[0, :5], table, table.t(), beta=2, alpha=0.5),
        table[rows, at[None]],
        x[:, rows, at[None]],
        x[:, rows, :, at[None]],
        torch.sub(at, x[..., :5], alpha=2).to(dtype=torch.float64, device="cpu"),
        torch.slice_scatter(x, x[..., :2] * 2, 3, 1, 5, 2),
        torch.arange(0.5, 3, 0.75),
    )


def numbers(x: Tensor) -> tuple[Tensor, ...]:
    """Numbers and scalars take the type of the tensor, and factors keep all their bits."""
    table = x[0, 0]
    codes = (table.abs() * 40).to(torch.uint8)
    tenths = (table * 4).round() / 10
    tall = x[:1, :1].repeat(1, 1, 20, 1) / 16
    big = (table * 200).half()
    rows = torch.tensor([4, 1, 1, 0, 4, 2])
    return (
        torch.sub(1, table),
        7 // (codes.long() + 1),
        torch.remainder(7, codes.long() + 1),
        codes // -3,
        codes % -3,
        torch.maximum(codes, torch.tensor(-100)),
        codes.clamp(torch.tensor(-200), torch.tensor(320)),
        tenths // torch.tensor(0.1, dtype=torch.float64),
        (tenths.half() % 0.1).float(),
        F.interpolate(tall, scale_factor=(0.29, 1.0)),
        F.interpolate(tall, scale_factor=(0.57, 1 / 3), mode="bilinear"),
        torch.addmm(big[:, :5], big, big.T, alpha=0.01).isinf(),
        F.batch_norm(big, table[0], table[1].abs() * 1e6) == 0,
        F.embedding_bag(rows, table, torch.tensor([0, 3]), padding_idx=-1),
        F.adaptive_max_pool2d(x, 1),
        F.adaptive_max_pool2d(x, (2, 4)),
        torch.stack([table * 1e6, 8 - table * 1e6]).mean(0, dtype=torch.half),
        F.max_pool2d(x.log(), 2, return_indices=True)[1],
        F.max_pool3d((x + 1).log(), 3, 2, 1, return_indices=True)[1],
        torch.ops.aten.elu(table, 1.0, 2.0, -1.5),
        table.masked_select(table[0] > 0),
    )


def doubles(x: Tensor) -> tuple[Tensor, ...]:
    """Only the digits beyond float32's are returned."""
    x = x.double()
    small, mean = x / 300, x[0, :, 0, 0] / 300
    results = (
        F.layer_norm(small, (6,)),
        F.layer_norm(x * 1e-30, (6,), eps=1e-60),
        F.group_norm(small, 2, eps=3e-5),
        F.rms_norm(small, (6,), eps=1e-6),
        F.batch_norm(small, mean, mean * mean),
        torch.cdist(x, x + 1, 1.3),
        F.hardsigmoid(x),
        F.selu(x),
    )
    return tuple((y * 3e7).sin() for y in results)


def numbers_at_any_size(x: Tensor) -> tuple[Tensor, ...]:
    """It is decomposed, which turns 1 - x into sub(1, x)."""
    n = x.shape[0]
    row = x[:, 0, 0, 0]
    return (
        1 - row,
        torch.add(row, row, alpha=n),
        torch.sub(row, 1, alpha=n) + torch.add(row, row, alpha=row.max().item()),
        row * (1 / n) + torch.sym_sqrt(n) + -n % 4 + torch.sym_int(n * 0.7),
        row + n * -0.7 % 2,
        row + torch.sym_ite(torch.sym_not(n > 4), 1, 2),
        *torch.var_mean(x, 0),
        row.new_full((), 0.1) > n / 50,
        row.new_full((), 244, dtype=torch.uint8) == n * 100,
        row.new_full((2,), 2**24 + 1, dtype=torch.int64) == n * 3355443.3,
    )


def writes(x: Tensor) -> tuple[Tensor, ...]:
    a = x * 2
    first, second = a.chunk(2, 1)
    windows = a.unfold(3, 3, 2)
    first.diagonal(1, 2, 3).neg_()
    second.narrow(2, 1, 2).mul_(first[:, :, :2])
    a[0, 1].as_strided((2, 2), (7, 1)).zero_()
    a.split([1, 4], 2)[0].unbind(0)[1].sub_(3)
    b = x.transpose(1, 3) + 1
    b.contiguous().relu_()
    b.to(torch.float32)[1].mul_(3)
    b.transpose(1, 3).reshape(-1)[::5].fill_(7)
    c = x.clone()
    torch.mul(x, x, out=c)
    c[:, :1].expand(-1, 3, -1, -1).fill_(2)
    return a, windows * 1, b, c


def writes_at_any_size(x: Tensor) -> tuple[Tensor, ...]:
    a = x * 2
    flat = a.view(x.shape[0] * 4, -1)
    a[1:, 1].relu_()
    b = a.transpose(0, 1).contiguous()
    b[2] = 5
    return flat + 1, b


def harmless_writes(x: Tensor) -> tuple[Tensor, ...]:
    """To results of operators that the engine does not run, which are known to be new."""
    y = torch.special.i0e(x).relu_()
    y += x
    z = torch.einsum("abij,abkj->abik", x, y).mul_(2)
    whole, _ = torch.broadcast_tensors(y, torch.arange(6))
    whole.add_(1)
    torch._foreach_mul_([y, z], 2)
    values, indices = torch.empty_like(x), torch.empty_like(x, dtype=torch.int64)
    torch.sort(x, out=(values, indices))
    torch.atan2(y, x, out=y)
    torch.cumsum(y, 1, out=y)
    return y, z, values, F.batch_norm(x, x[0, :, 0, 0], x[1, :, 0, 0].exp()).relu_()


def three_writes(x: Tensor) -> tuple[Tensor, ...]:
    x[:0].add_(1)
    x[0].add_(1)
    x[1].mul_(2)
    return (x + 1,)


@torch.library.custom_op("custom::bump", mutates_args=["x"])
def bump(x: Tensor) -> None:
    x += 1


def uncertain_writes(x: Tensor) -> tuple[Tensor, ...]:
    torch.einsum("abcd->dcba", x).add_(1)
    bump(x)
    return (x + 1,)


def product_into_its_operand(x: Tensor) -> tuple[Tensor, ...]:
    """PyTorch gives no error for this, and not the product."""
    a = x[0, 0, :, :5] * 2
    return (torch.mm(a, x[1, 0, :, :5], out=a),)


def resized_codes(x: Tensor) -> tuple[Tensor, ...]:
    """PyTorch has a kernel in fixed point for this."""
    return (F.interpolate(x.abs().to(torch.uint8), scale_factor=2.0, mode="bilinear"),)


class Stream(torch.nn.Module):
    """A convolution over a stream, an LSTM, and a cache of keys."""

    def __init__(self) -> None:
        super().__init__()
        self.tail = torch.nn.Buffer(torch.randn(2, 4, 2))
        self.keys = torch.nn.Buffer(torch.zeros(2, 8, 3))
        self.conv = torch.nn.Conv1d(4, 4, 3)
        self.lstm = torch.nn.LSTM(4, 3, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        window = torch.cat([self.tail, x], 2)
        self.tail.copy_(window[:, :, -2:])
        y = self.lstm(self.conv(window).transpose(1, 2))[0]
        self.keys.index_copy_(1, torch.tensor([5, 2]), y)
        return (y @ self.keys.transpose(1, 2)).softmax(-1)


def export_state(folder: Path) -> None:
    """After the run_decompositions() that check advises, the new buffers are outputs."""
    model, x = Stream().eval(), torch.randn(2, 4, 2)
    exported = torch.export.export(model, (x,)).run_decompositions()
    folder.mkdir()
    torch.export.save(exported, folder / "model.pt2")
    signature = exported.graph_signature
    outputs = {signature.user_outputs[0]: model(x)}
    outputs |= {name: getattr(model, state) for name, state in signature.buffers_to_mutate.items()}
    np.savez(folder / "inputs.npz", x=x.numpy())
    np.savez(folder / "outputs.npz", **{name: y.detach().numpy() for name, y in outputs.items()})


class Module(torch.nn.Module):
    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.program(x)


def export(folder: Path, program: Program) -> None:
    x = torch.randn(2, 4, 5, 6)
    dynamic = program in (writes_at_any_size, numbers_at_any_size)
    sizes = {"x": {0: torch.export.Dim.DYNAMIC}} if dynamic else None
    example = torch.randn(3, 4, 5, 6) if dynamic else x
    exported = torch.export.export(Module(program), (example,), dynamic_shapes=sizes)
    if program is numbers_at_any_size:
        exported = exported.run_decompositions()
    if dynamic:
        x = torch.randn(5, 4, 5, 6)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(exported, folder / "model.pt2")
    names = exported.graph_signature.user_outputs
    outputs = (y.contiguous().numpy() for y in program(x))
    np.savez(folder / "inputs.npz", x=x.numpy())
    np.savez(folder / "outputs.npz", **dict(zip(names, outputs, strict=True)))


if __name__ == "__main__":
    torch.manual_seed(0)
    for each in (
        layers,
        transformers,
        numbers,
        doubles,
        numbers_at_any_size,
        writes,
        writes_at_any_size,
    ):
        export(Path(sys.argv[1]) / each.__name__, each)
    export_state(Path(sys.argv[1]) / "state")
    checked = (harmless_writes, three_writes, uncertain_writes, product_into_its_operand)
    for each in (*checked, resized_codes):
        exported = torch.export.export(Module(each), (torch.randn(2, 4, 5, 6),))
        torch.export.save(exported, Path(sys.argv[1]) / f"{each.__name__}.pt2")
