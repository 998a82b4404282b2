"""Draws of the layers with state. In FLOAT32 about half of them are hybrid."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from drawing import Drawing, Draws, Tensor

TANH = schema.ActivationFunctionType.TANH


def weights(d: Drawing, shape: Sequence[int], kind: str) -> Tensor:
    reach = 1 / shape[-1] ** 0.5
    w = d.tensor(shape, reach, kind, zero=0)
    if w.scale:
        return d.fix(w, d.values(w, -np.iinfo(kind.lower()).max))
    return d.fix(w, d.random.uniform(-reach, reach, shape).astype(np.float32))


def bias(d: Drawing, count: int) -> Tensor:
    if d.kind == "FLOAT32":
        return weights(d, [count], "FLOAT32")
    return d.ints(d.random.integers(-9000, 9000, count))


def lstm(d: Drawing, op: str) -> None:
    integer = d.kind == "INT8"
    kind = d.pick(d.kind, "INT8")
    wide = "INT16" if integer else kind
    batch, features, cells = d.between(1, 3), d.between(1, 19), d.between(2, 19)
    coupled, peeps, projects, normalises, time_major = (d.pick(True, False) for _ in range(5))
    outputs = d.between(1, 19) if projects and not (integer and peeps) else cells
    gates = [not coupled, True, True, True]
    sequence = [d.between(1, 9), batch][:: 1 if time_major else -1] if op != "LSTM" else [batch]
    hidden = d.variable(d.tensor([batch, outputs], 1))
    cell = (
        d.tensor([batch, cells], kind="INT16", scale=2 ** d.between(-13, -9)) if integer else None
    )
    inputs = [
        d.given([*sequence, features]),
        *(weights(d, [cells, features], kind) if gate else None for gate in gates),
        *(weights(d, [cells, outputs], kind) if gate else None for gate in gates),
        *(weights(d, [cells], wide) if gate and peeps else None for gate in gates[:3]),
        *(bias(d, cells) if gate else None for gate in gates),
        weights(d, [outputs, cells], kind) if projects else None,
        d.pick(bias(d, outputs), None) if projects else None,
        hidden,
        d.variable(cell or d.tensor([batch, cells])),
        *(
            weights(d, [cells], wide if integer else d.kind) if gate and normalises else None
            for gate in gates
        ),
    ]
    options = {
        "fusedActivationFunction": TANH if integer else d.pick(TANH, TANH, 3),
        "cellClip": d.pick(0, 0.6),
        "projClip": d.pick(0, 0.3),
        "asymmetricQuantizeInputs": d.pick(True, False),
    }
    settings = (
        schema.LSTMOptionsT(**options)
        if op == "LSTM"
        else schema.UnidirectionalSequenceLSTMOptionsT(timeMajor=time_major, **options)
    )
    operator = d.add(op, inputs, d.like(hidden), options=settings)
    if integer:
        inner = [d.tensor([0], 8, "INT16") for _ in gates] + [
            d.tensor([0], 1, zero=d.between(-9, 9))
        ]
        operator.intermediates = [tensor.index for tensor in inner]


def rnn(d: Drawing, op: str) -> None:
    kind = d.pick("FLOAT32", "INT8")
    batch, features, units = d.between(1, 3), d.between(1, 19), d.between(1, 19)
    options = [d.pick(TANH, 1), d.pick(True, False)]
    time_major = d.pick(True, False)
    sequence = [d.between(1, 9), batch][:: 1 if time_major else -1] if op != "RNN" else [batch]
    inputs = [
        d.given([*sequence, features]),
        weights(d, [units, features], kind),
        weights(d, [units, units], kind),
        bias(d, units),
        d.variable(d.tensor([batch, units])),
    ]
    settings = (
        schema.RNNOptionsT(*options)
        if op == "RNN"
        else schema.SequenceRNNOptionsT(time_major, *options)
    )
    d.add(op, inputs, d.tensor(), options=settings)


def svdf(d: Drawing) -> None:
    kind = d.pick(d.kind, "INT8")
    wide = "INT16" if d.kind == "INT8" else ""
    batch, features, units, rank, memory = (d.between(1, most) for most in (3, 19, 9, 3, 5))
    inputs = [
        d.given([batch, features]),
        weights(d, [units * rank, features], kind),
        weights(d, [units * rank, memory], wide or kind),
        d.pick(bias(d, units), None),
        d.variable(d.tensor([batch, units * rank * memory], 16, wide)),
    ]
    options = schema.SVDFOptionsT(rank, 1 if wide else d.pick(0, 1), d.pick(True, False))
    d.add("SVDF", inputs, d.tensor(reach=16), options=options)


DRAWS: Draws = {
    **{
        op: (partial(lstm, op=op), ("FLOAT32", "INT8"))
        for op in ["UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM"]
    },
    **{op: (partial(rnn, op=op), ("FLOAT32",)) for op in ["UNIDIRECTIONAL_SEQUENCE_RNN", "RNN"]},
    "SVDF": (svdf, ("FLOAT32", "INT8")),
}
