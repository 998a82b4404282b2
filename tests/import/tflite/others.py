"""Draws of the operators that index, rearrange, transform and detect."""

from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from drawing import Drawing, Draws, Tensor
from flatbuffers import flexbuffers

REAL = ("FLOAT32",)
PLAIN = ("FLOAT32", "INT32")
MOVED = ("FLOAT32", "INT8")


def indices(d: Drawing, shape: tuple[int, ...], low: int, high: object) -> Tensor:
    return d.feed(d.tensor(shape, kind="INT32"), d.random.integers(low, high, shape, np.int32))


def gather(d: Drawing) -> None:
    x = d.given(d.shape(d.between(2, 4)))
    axis = d.between(0, len(x.shape) - 1)
    batched = d.between(0, axis)
    chosen = indices(d, (*x.shape[:batched], *d.pick((3,), (2, 3))), 0, x.shape[axis])
    d.add("GATHER", [x, chosen], d.like(x), options=schema.GatherOptionsT(axis, batched))
    depth = d.between(1, len(x.shape))
    d.add("GATHER_ND", [x, indices(d, (2, 3, depth), 0, x.shape[:depth])], d.like(x))


def scatter(d: Drawing) -> None:
    shape = d.shape(3)
    depth = d.between(1, 3)
    at = indices(d, (5, depth), 0, shape[:depth])
    d.add("SCATTER_ND", [at, d.given((5, *shape[depth:])), d.ints(shape)], d.tensor())
    inputs = [indices(d, (4, 3), 0, shape), d.ints(shape), d.given(d.pick((), (4,))), d.given(())]
    d.add("SPARSE_TO_DENSE", inputs, d.tensor(), options=schema.SparseToDenseOptionsT())


def update_slice(d: Drawing) -> None:
    x = d.given(d.shape())
    update = d.feed(d.like(x, [d.between(1, size) for size in x.shape]))
    d.add("DYNAMIC_UPDATE_SLICE", [x, update, indices(d, (len(x.shape),), -2, 9)], d.like(x))


def segments(d: Drawing) -> None:
    x = d.given(d.shape(2))
    d.add("SEGMENT_SUM", [x, d.ints(np.arange(x.shape[0]) // 2)], d.tensor())
    ids = indices(d, x.shape[:1], -1, 4)
    for name in ["SUM", "PROD", "MAX", "MIN"]:
        d.add(f"UNSORTED_SEGMENT_{name}", [x, ids, d.ints([5])], d.tensor())


def embedding(d: Drawing) -> None:
    table = d.tensor(d.shape(2), kind=d.pick("FLOAT32", "INT8"), zero=0)
    if table.scale:
        d.quantise(table.index, [d.about(0.1) for _ in range(d.pick(1, table.shape[0]))], 0)
    d.add("EMBEDDING_LOOKUP", [indices(d, (7,), 0, table.shape[0]), d.fix(table)], d.tensor())


def blockwise(d: Drawing) -> None:
    """The reference kernels have no such layer."""
    d.kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    rows, blocks, size = d.between(4, 9), d.between(1, 3), d.pick(32, 64)
    scales = d.fix(d.tensor([rows, blocks], kind="FLOAT16"))
    w = d.tensor([rows, blocks * size], kind="INT4")
    d.fix(w, d.random.integers(0, 256, rows * blocks * size // 2, np.uint8))
    d.main.table.tensors[w.index].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales.index, -1, size),
    )
    inputs = [d.given([d.between(1, 5), w.shape[1]]), w, d.pick(d.fix(d.tensor([rows])), None)]
    d.add("FULLY_CONNECTED", inputs, d.tensor(), options=schema.FullyConnectedOptionsT())
    d.add("EMBEDDING_LOOKUP", [indices(d, (3,), 0, rows), w], d.tensor())


def generate(d: Drawing) -> None:
    x = d.given(d.shape())
    whole = partial(d.tensor, kind="INT32")
    options = schema.OneHotOptionsT(d.between(-1, len(x.shape)))
    inputs = [indices(d, x.shape, -1, 6), d.ints(5), d.given(()), d.given(())]
    d.add("ONE_HOT", inputs, d.tensor(), options=options)
    d.add("FILL", [d.ints(x.shape), d.given(())], d.tensor())
    d.add("ZEROS_LIKE", [x], d.tensor())
    d.add("RANK", [x], whole())
    d.add("BROADCAST_ARGS", [d.ints(x.shape), d.ints([2, *[1] * len(x.shape)])], whole())
    bounds = d.pick([1, 9, 2], [5, -4, -3], [0.5, 7.25, 1.5])
    d.add("RANGE", [d.ints(bound, d.kind) for bound in bounds], d.tensor())


def rank(d: Drawing) -> None:
    x = d.given(d.shape())
    d.add("TOPK_V2", [x, d.ints(d.between(1, x.shape[-1]))], d.like(x), d.tensor(kind="INT32"))
    axis = d.ints(d.between(0, len(x.shape) - 1))
    d.add("ARG_MIN", [x, axis], d.tensor(kind="INT32"), options=schema.ArgMinOptionsT(2))
    row = d.given([19])
    d.add("UNIQUE", [row], d.like(row), d.tensor(kind="INT32"), options=schema.UniqueOptionsT())


def logic(d: Drawing) -> None:
    shape = d.shape()
    a, b = d.given(shape), d.given(shape[-1:])
    for op, inputs in [("LOGICAL_AND", [a, b]), ("LOGICAL_OR", [a, b]), ("LOGICAL_NOT", [a])]:
        d.add(op, inputs, d.tensor())
    for op in ["REDUCE_ANY", "REDUCE_ALL"]:
        d.add(op, [a, d.ints([0])], d.tensor(), options=schema.ReducerOptionsT(d.pick(True, False)))
    d.add("WHERE", [a], d.tensor(kind="INT64"))
    choices = [d.given(shape, kind="FLOAT32") for _ in range(2)]
    d.add("SELECT", [d.pick(a, d.given(shape[:1])), *choices], d.tensor(kind="FLOAT32"))


def arithmetic(d: Drawing) -> None:
    shape = d.shape()
    a, b = d.given(shape), d.given(shape)
    divisors = d.inputs[f"t{b.index}"]
    divisors[divisors == 0] = 3
    for op in ["FLOOR_DIV", "FLOOR_MOD", "ATAN2" if d.kind == "FLOAT32" else "BITWISE_XOR"]:
        d.add(op, [a, b], d.tensor())
    d.add("SIGN", [a], d.tensor())
    options = schema.CumsumOptionsT(d.pick(True, False), d.pick(True, False))
    d.add("CUMSUM", [a, d.ints(d.between(-1, len(shape) - 1))], d.tensor(), options=options)


def cast(d: Drawing) -> None:
    sizes = 2 ** d.random.uniform(0, 15 if d.kind == "FLOAT16" else 66, 40)
    values = np.array([*sizes, *-sizes, np.nan, np.inf, -np.inf], d.kind.lower())
    kind = d.pick("INT8", "UINT8", "INT16", "UINT16", "INT32", "UINT32", "INT64")
    d.add("CAST", [d.feed(d.tensor(values.shape), values)], d.tensor(kind=kind))


def reverse(d: Drawing) -> None:
    x = d.given(d.shape(d.between(2, 4)))
    time, batch = map(int, d.random.permutation(len(x.shape))[:2])
    d.add("REVERSE_V2", [x, d.ints([time])], d.like(x))
    lengths = indices(d, (x.shape[batch],), 0, x.shape[time] + 1)
    d.add(
        "REVERSE_SEQUENCE",
        [x, lengths],
        d.like(x),
        options=schema.ReverseSequenceOptionsT(time, batch),
    )


def blocks(d: Drawing) -> None:
    x = d.given(d.shape(d.between(3, 4)))
    size = [d.between(1, 3) for _ in x.shape[1:-1]]
    margins = [[1, -(length + 1) % each] for length, each in zip(x.shape[1:-1], size, strict=True)]
    moved = d.like(x)
    d.add("SPACE_TO_BATCH_ND", [x, d.ints(size), d.ints(margins)], moved)
    d.add("BATCH_TO_SPACE_ND", [moved, d.ints(size), d.ints(np.flip(margins, 1))], d.like(x))


def spectra(d: Drawing) -> None:
    x = d.given(d.shape(d.between(2, 4)))
    whole, turned = (d.tensor(kind="COMPLEX64") for _ in range(2))
    d.add("RFFT2D", [x, d.ints([2 ** d.between(0, 3), 2 ** d.between(1, 6)])], whole)
    d.add("RESHAPE", [whole, d.ints([x.shape[0] if len(x.shape) > 2 else 1, -1])], turned)
    for inner in (whole, turned):
        d.main.table.outputs.remove(inner.index)
        del d.recipes[f"t{inner.index}"]
    for op in ["REAL", "IMAG", "COMPLEX_ABS"]:
        d.add(op, [d.pick(whole, turned)], d.tensor())


def suppression(d: Drawing) -> None:
    """Scores may be equal, and a box may have no area."""
    count, version = d.between(1, 40), d.pick(4, 5)
    limits = [d.about(0.2), d.about(1), d.pick(0, d.about(0.1))][: version - 2]
    boxes, scores = d.given([count, 4]), d.tensor([count])
    d.feed(scores, d.pick(np.asarray, np.floor)(d.values(scores) / 2))
    d.inputs[f"t{boxes.index}"][0] *= d.pick(0, 1, 1)
    inputs = [boxes, scores, d.ints(d.between(1, 19)), *(d.ints(x, "FLOAT32") for x in limits)]
    results = [d.tensor(kind=kind) for kind in ["INT32", "FLOAT32", "INT32"][:: 6 - version]]
    d.add(f"NON_MAX_SUPPRESSION_V{version}", inputs, *results)


def detection(d: Drawing) -> None:
    """Every place of the results is filled, as LiteRT may leave the others unset."""
    count, classes, regular = d.between(200, 300), d.between(2, 6), d.pick(True, False)
    anchors = d.tensor([count, 4], 1, zero=0)
    d.fix(anchors, d.values(anchors, 1))
    scores = d.given([1, count, classes + d.between(0, 1)])
    inputs = [d.given([1, count, d.pick(4, 6)], 40), scores, anchors]
    operator = d.add("CUSTOM", inputs, *(d.tensor(kind="FLOAT32") for _ in range(4)))
    d.model.operatorCodes[-1].customCode = "TFLite_Detection_PostProcess"
    options = {
        "max_detections": d.between(1, 5),
        "max_classes_per_detection": 1 if regular or scores.scale else d.between(1, 2),
        "detections_per_class": d.between(1, 4),
        "use_regular_nms": regular,
        "nms_score_threshold": -3,
        "nms_iou_threshold": d.about(0.3),
        "num_classes": classes,
        "_output_types": [1, 1],
        **{f"{axis}_scale": d.about(20) for axis in "yxhw"},
    }
    operator.customOptions = np.frombuffer(flexbuffers.Dumps(options), np.uint8)


def transposed_with_bias(d: Drawing) -> None:
    """Only the default delegate has it, and that needs the result's shape."""
    d.kernels = OpResolverType.AUTO
    x, channels, down, across = (
        d.given(d.shape(4)),
        d.between(1, 5),
        d.between(1, 3),
        d.between(1, 3),
    )
    inputs = [x, d.fix(d.tensor([channels, down, across, x.shape[3]])), d.fix(d.tensor([channels]))]
    y = d.tensor([x.shape[0], x.shape[1] * down, x.shape[2] * across, channels])
    options = np.array([d.between(1, 2), across, down], np.int32)
    d.add("CUSTOM", inputs, y).customOptions = options.view(np.uint8)
    d.model.operatorCodes[-1].customCode = "Convolution2DTransposeBias"


DRAWS: Draws = {
    "Convolution2DTransposeBias": (transposed_with_bias, REAL),
    "gather": (gather, MOVED),
    "scatter": (scatter, PLAIN),
    "DYNAMIC_UPDATE_SLICE": (update_slice, MOVED),
    "segments": (segments, PLAIN),
    "EMBEDDING_LOOKUP": (embedding, REAL),
    "blockwise": (blockwise, REAL),
    "generate": (generate, PLAIN),
    "rank": (rank, (*PLAIN, "INT8")),
    "logic": (logic, ("BOOL",)),
    "arithmetic": (arithmetic, PLAIN),
    "CAST": (cast, ("FLOAT32", "FLOAT16")),
    "reverse": (reverse, ("FLOAT32", "UINT8")),
    "blocks": (blocks, MOVED),
    "spectra": (spectra, REAL),
    "suppression": (suppression, REAL),
    "detection": (detection, ("FLOAT32", "UINT8")),
}
