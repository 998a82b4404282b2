"""Writes programs that tests/data/pte lacks. usage: make_data.py FOLDER

outputs_eager.npz is from PyTorch. A program whose name starts with wrong_ must give other outputs
in ExecuTorch, and any other the same.
"""

import copy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan


def model_of(forward: Callable[..., Any], **buffers: torch.Tensor) -> torch.nn.Module:
    model: torch.nn.Module = type("Model", (torch.nn.Module,), {"forward": forward})()
    for name, value in buffers.items():
        model.register_buffer(name, value)
    return model


def view_of_cond(self: Any, x: Any) -> Any:
    y = torch.cond(x.sum() > -100, lambda v: v.sin(), lambda v: v.cos(), [x])
    return (y.view(8).exp() * self.scale,)


def loops(self: Any, x: Any, y: Any) -> Any:
    last, rows = scan(lambda a, b: ((a + b).sin(), a * b), y, x)
    return last, map_rows(lambda row, z: (row + z).cos().neg(), rows, y)


def viewed_state(self: Any, x: Any, factor: int) -> Any:
    y = self.state.view(8).cos() * factor
    self.state.add_(x)
    return y, x


def swap(self: Any, x: Any) -> Any:
    y = self.a + self.b
    self.b.copy_(self.a)
    self.a.copy_(x)
    return (y,)


def scaled(self: Any, x: Any) -> Any:
    image = x.view(1, 2, 2, 2).to(memory_format=torch.channels_last)
    return (torch.nn.functional.conv2d(image, self.weight, padding=1).contiguous(),)


def reordered(self: Any, x: Any) -> Any:
    return x.sin().view(1, 2, 2, 2).to(memory_format=torch.channels_last), x.cos().tril()


def late_view(self: Any, x: Any) -> Any:
    a = x.sin()
    b = a.cos()
    return a.view(8).exp(), a + b


def delegated(self: Any, x: Any) -> Any:
    a = x.cumsum(0)
    return (a.sigmoid().cumsum(1) + a,)


def operators(self: Any, x: Any, i: Any) -> Any:
    """Kernels with every kind of argument and result."""
    f, m = torch.nn.functional, x[0, 0]
    results = [
        *f.max_pool2d(x, 2, return_indices=True),
        f.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        f.adaptive_avg_pool2d(x, 3),
        f.conv_transpose2d(x, self.weight, stride=2, output_padding=1),
        f.batch_norm(x, self.mean, self.mean.abs()),
        f.group_norm(x, 2),
        f.interpolate(x, scale_factor=1.5, mode="bilinear"),
        f.interpolate(x, size=(5, 6)),
        f.pad(x, (1, 0, 2, 1), mode="reflect"),
        f.pad(m, (1, 2), value=0.5),
        f.gelu(m, approximate="tanh"),
        f.elu(m) + f.leaky_relu(m, 0.3) + f.hardtanh(m, -0.5, 2) + m.clamp(min=0),
        f.embedding(i, m),
        m[:, i],
        m.gather(1, i.expand(2, 2)),
        m.scatter(0, i.expand(2, 2), 7.0),
        *m.topk(2),
        *m.max(1),
        *m.unbind(1),
        m.var(0) + m.mean(1) + m.amax(0) + m.prod(1) + m.log_softmax(0)[1],
        m.argmin(),
        torch.where(m > 0, m**2, 2**m).masked_fill(m < -1, 3),
        torch.div(i, 2, rounding_mode="floor") + i % 2 + torch.arange(1, 5, 2),
        torch.full_like(m, 2).tril(1) + torch.ones(4) + m.to(torch.int32),
        torch.addmm(m, m, m, beta=0.5, alpha=2).roll(1, 0).repeat(1, 2)[::2],
        torch.stack([m, m.t()]).unsqueeze(0).squeeze(0),
        (m > 0).any(1) & ~(m > 1).all(0),
    ]
    return tuple(results)


def result_of(plan: Any, name: str) -> Any:
    calls = [instruction.instr_args for instruction in plan.chains[0].instructions]
    kernels = [call for call in calls if hasattr(call, "op_index")]
    call = next(call for call in kernels if plan.operators[call.op_index].name == name)
    return plan.values[call.args[-1]].val


def clobber_in_loop(plan: Any) -> None:
    """Puts the last result of the map's body over y, which only its next round reads again."""
    result_of(plan, "aten::neg").allocation_info = plan.values[plan.inputs[1]].val.allocation_info


def put_over(plan: Any, name: str, victim: str) -> None:
    result_of(plan, name).allocation_info = result_of(plan, victim).allocation_info


def reorder_in_place(plan: Any) -> None:
    put_over(plan, "dim_order_ops::_to_dim_order_copy", "aten::sin")
    put_over(plan, "aten::tril", "aten::cos")


def clobber_viewed(plan: Any) -> None:
    put_over(plan, "aten::cos", "aten::sin")


def stack_everything(plan: Any) -> None:
    for value in plan.values:
        if place := getattr(value.val, "allocation_info", None):
            place.memory_offset_low = 0
    plan.non_const_buffer_sizes[1] = 128


def shrink_arena(plan: Any) -> None:
    plan.non_const_buffer_sizes[1] -= 16


def write(name: str, model: Any, inputs: Any, edit: Any = None, **options: Any) -> None:
    folder = Path(sys.argv[1], name)
    if folder.exists():
        return
    folder.mkdir()
    methods = {
        key: torch.export.export(copy.deepcopy(model), inputs)
        for key in options.pop("methods", ["forward"])
    }
    edge = to_edge(methods, compile_config=options.pop("edge", None))
    if name.endswith("_xnnpack"):
        edge = edge.to_backend(XnnpackPartitioner())
    data = edge.to_executorch(ExecutorchBackendConfig(**options)).buffer
    if edit:
        file = deserialize_pte_binary(data)
        edit(file.program.execution_plan[-1])
        data = bytes(serialize_pte_binary(file))
    (folder / "model.pte").write_bytes(data)
    if name in ("external", "unplanned_state") or len(methods) > 1:
        return
    expected = model(*copy.deepcopy(inputs))
    tensors = {f"input_{k}": x for k, x in enumerate(inputs) if isinstance(x, torch.Tensor)}
    np.savez(folder / "inputs.npz", **tensors)
    np.savez(folder / "outputs_eager.npz", **{f"output_{k}": y for k, y in enumerate(expected)})
    program = Runtime.get().load_program(data)
    try:
        actual = program.load_method("forward").execute(inputs)
        right = all(torch.allclose(a, b, atol=1e-5) for a, b in zip(actual, expected, strict=True))
    except RuntimeError:
        right = False
    assert right != name.startswith("wrong_"), name


def main() -> None:
    torch.manual_seed(0)
    x, y, state = torch.randn(2, 4), torch.randn(4), torch.randn(2, 4)
    weight = torch.randn(3, 2, 2, 2).to(memory_format=torch.channels_last)
    cond = model_of(view_of_cond, scale=torch.randn(8))
    initialise = [InitializedMutableBufferPass(["state"])]
    unplanned = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    write("wrong_view_of_cond", cond, (x,))
    write("loops", model_of(loops), (x, y))
    write("wrong_loop_edited", model_of(loops), (x, y), clobber_in_loop)
    write("viewed_state", model_of(viewed_state, state=state), (x, 3), passes=initialise)
    write("unplanned", model_of(scaled, weight=weight), (x,), memory_planning_pass=unplanned)
    write("external", model_of(scaled, weight=weight), (x,), external_constants=True)
    write("wrong_arena_edited", model_of(loops), (x, y), shrink_arena)
    write(
        "wrong_second_method",
        model_of(loops),
        (x, y),
        clobber_in_loop,
        methods=["forward", "other"],
    )
    buffers = {"weight": torch.randn(2, 1, 2, 2), "mean": torch.randn(2)}
    image = torch.randn(1, 2, 4, 4)
    write("operators", model_of(operators, **buffers), (image, torch.tensor([3, 0])))
    keeps_tril = EdgeCompileConfig(preserve_ops=[torch.ops.aten.tril.default])
    write("wrong_reordered_edited", model_of(reordered), (x,), reorder_in_place, edge=keeps_tril)
    write("wrong_late_view_edited", model_of(late_view), (x,), clobber_viewed)
    write(
        "wrong_edited_xnnpack",
        model_of(delegated),
        (x,),
        stack_everything,
        memory_planning_pass=MemoryPlanningPass(alignment=128),
    )
    write(
        "unplanned_state",
        model_of(viewed_state, state=state),
        (x, 3),
        memory_planning_pass=MemoryPlanningPass(alloc_mutable_buffers=False),
        emit_mutable_buffer_names=True,
    )
    write("swap", model_of(swap, a=torch.zeros(2, 4), b=torch.zeros(2, 4)), (x,))


if __name__ == "__main__":
    main()
