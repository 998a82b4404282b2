"""Random nodes for differential.py: element-wise operators, reductions and data movement."""

import numpy as np
from node import (
    FLOATS,
    NUMBERS,
    SIGNED,
    UNSIGNED,
    Node,
    Rng,
    between,
    ints,
    pick,
    shape,
    some_axes,
    values,
)

ANY = [*NUMBERS, "bool"]
WIDE = [*FLOATS, "int32", "int64", "uint32", "uint64"]


def operand_shapes(rng: Rng, count: int) -> list[list[int]]:
    dims = shape(rng, 0, 5)
    tails = [dims[pick(rng, [0, between(rng, 0, len(dims))]) :] for _ in range(count)]
    return [[1 if rng.random() < 0.3 else dim for dim in tail] for tail in tails]


def broadcasting(rng: Rng) -> Node:
    ops, dtypes = pick(
        rng,
        [
            (["Add", "Sub", "Mul", "Div"], NUMBERS),
            (["Add", "Sub", "Mul", "Div", "Mod"], NUMBERS),
            (["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"], NUMBERS),
            (["And", "Or", "Xor", "Equal"], ["bool"]),
            (["BitwiseAnd", "BitwiseOr", "BitwiseXor"], SIGNED + UNSIGNED),
            (["BitShift"], UNSIGNED),
        ],
    )
    op, dtype = pick(rng, ops), pick(rng, dtypes)
    a, b = (values(rng, dims, dtype) for dims in operand_shapes(rng, 2))
    attributes = {}
    if op in ("Div", "Mod"):
        b[b == 0] = 3
    if op == "Mod":
        attributes["fmod"] = 1 if dtype in FLOATS else between(rng, 0, 1)
    if op == "BitShift":
        attributes["direction"] = pick(rng, ["LEFT", "RIGHT"])
        b %= 8 * b.itemsize
    return Node(op, 18, [a, b], attributes, rtol=0, atol=0)


def variadic(rng: Rng) -> Node:
    op = pick(rng, ["Sum", "Mean", "Min", "Max", "Where"])
    dtype = pick(rng, FLOATS if op in ("Sum", "Mean") else NUMBERS)
    count = 3 if op == "Where" else between(rng, 1, 4)
    inputs = [values(rng, dims, dtype) for dims in operand_shapes(rng, count)]
    if op == "Where":
        inputs[0] = values(rng, inputs[0].shape, "bool")
    return Node(op, 16, inputs)


def power(rng: Rng) -> Node:
    first, second = operand_shapes(rng, 2)
    base = values(rng, first, pick(rng, [*FLOATS, "int32", "int64"]), most=5)
    exponent = values(rng, second, pick(rng, [*FLOATS, "int32", "int64"]), most=4)
    if base.dtype.kind != "f" or rng.random() < 0.3:
        exponent = np.asarray(np.abs(np.round(2 * exponent)), exponent.dtype)
    return Node("Pow", 15, [base, exponent])


def unary(rng: Rng) -> Node:
    rounding = ["Floor", "Ceil", "Round", "Reciprocal", "Sqrt", "Log", "IsNaN", "IsInf"]
    circular = [
        a + name + h for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")
    ]
    op = pick(rng, ["Abs", "Neg", "Sign", *rounding, *map(str.capitalize, circular)])
    dtypes = {"Abs": NUMBERS, "Sign": NUMBERS, "Neg": FLOATS + SIGNED}.get(op, FLOATS)
    x = values(rng, shape(rng), pick(rng, dtypes))
    if x.dtype.kind == "f" and op != "Sign":
        x.flat[::5] = pick(rng, [0, -0.0, 0.5, 2.5, -1, np.inf, -np.inf, np.nan])
    return Node(op, 20, [x])


def cast(rng: Rng) -> Node:
    source, to = pick(rng, ANY), between(rng, 1, 13)
    x = values(rng, shape(rng), source, most=np.iinfo(source).max // 2 if "int" in source else 0)
    if source in FLOATS:
        x = np.asarray(np.abs(x) * 20, source)
    return Node("Cast", 19, [x], {"to": 1 if to == 8 else to}, rtol=0, atol=0)


def reductions(rng: Rng) -> Node:
    kinds = ["Sum", "Mean", "Prod", "Min", "Max", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
    kind, opset = pick(rng, kinds), pick(rng, [11, 13, 18, 20])
    dtypes = FLOATS if kind.startswith("Log") else WIDE
    if kind == "SumSquare":
        dtypes = [*FLOATS, "int64", "uint64"]  # the reference widens narrower integers
    if kind in ("Min", "Max") and opset == 20:
        dtypes = [*WIDE, "int8", "uint8", "bool"]
    dims = shape(rng, 0, 5, empty=kind not in ("Mean", "Min", "Max"))
    x = values(rng, dims, pick(rng, dtypes), most=1 if kind == "Prod" else 100)
    if kind == "LogSum":
        x = np.asarray(np.abs(x))
    axes = some_axes(rng, x.ndim, least=0)
    node = Node(f"Reduce{kind}", opset, [x], {"keepdims": between(rng, 0, 1)}, atol=1e-3)
    if opset >= (13 if kind == "Sum" else 18):
        node.inputs.append(ints(axes) if axes or rng.random() < 0.5 else None)
        node.attributes["noop_with_empty_axes"] = between(rng, 0, 1)
    elif axes:
        node.attributes["axes"] = axes
    return node


def along_an_axis(rng: Rng) -> Node:
    op = pick(rng, ["ArgMin", "ArgMax", "CumSum", "TopK", "Unique", "Compress"])
    x = values(
        rng, shape(rng, 1, empty=False), pick(rng, WIDE if op == "CumSum" else NUMBERS), most=3
    )
    axis, first, second = between(rng, -x.ndim, x.ndim - 1), between(rng, 0, 1), between(rng, 0, 1)
    if op == "CumSum":
        x = np.asarray(np.round(x), x.dtype)
        return Node(op, 14, [x, ints(axis)], {"exclusive": first, "reverse": second})
    if op == "TopK":
        return Node(
            op, 11, [x, ints([between(rng, 0, x.shape[axis])])], {"axis": axis, "largest": first}, 2
        )
    if op == "Unique":
        x = values(rng, x.shape, pick(rng, ["int8", "int64"]), most=1)
        return Node(op, 11, [x], {"sorted": first} | ({"axis": axis} if second else {}), 4)
    if op == "Compress":
        return Node(
            op, 11, [x, values(rng, [x.shape[axis]], "bool")], {"axis": axis} if first else {}
        )
    return Node(op, 13, [x], {"axis": axis, "keepdims": first, "select_last_index": second})


def pad(rng: Rng) -> Node:
    opset = pick(rng, [7, 13, 19, 19])
    mode = pick(rng, ["constant", "edge", "reflect"] + ["wrap"] * (opset == 19))
    x = values(
        rng, shape(rng, 1, empty=mode == "constant"), pick(rng, FLOATS if opset == 7 else ANY)
    )
    axes = some_axes(rng, x.ndim) if opset == 19 and rng.random() < 0.5 else None
    sizes = [x.shape[axis] for axis in axes or range(x.ndim)]
    # Only ONNX Runtime can crop, and it repeats no more elements than remain.
    crops = mode in ("constant", "edge") and rng.random() < 0.3
    pads = [between(rng, -(max(size - 1, 0) // 2) * crops, 2 if crops else 7) for size in 2 * sizes]
    if opset == 7:
        return Node("Pad", opset, [x], {"mode": mode, "pads": pads, "value": 1.5})
    value = values(rng, [], x.dtype) if rng.random() < 0.5 else None
    return Node(
        "Pad", opset, [x, ints(pads), value] + ([ints(axes)] if axes else []), {"mode": mode}
    )


def slices(rng: Rng) -> Node:
    x = values(rng, shape(rng, 1, 5), pick(rng, ANY))
    axes = some_axes(rng, x.ndim)
    steps = [pick(rng, [1, 1, 2, 3, -1, -2, 2**31 - 1]) for _ in axes]
    starts = [between(rng, -x.shape[axis] - 2, x.shape[axis] + 2) for axis in axes]
    far = [2**31 - 1 if step > 0 else -(2**31) for step in steps]
    ends = [pick(rng, [end, between(rng, -7, 7)]) for end in far]
    if rng.random() < 0.2:
        return Node(
            "Slice",
            9,
            [x],
            {"starts": starts, "ends": ends, "axes": [axis % x.ndim for axis in axes]},
        )
    dtype = pick(rng, ["int32", "int64"])
    return Node(
        "Slice", 13, [x, *(np.array(items, dtype) for items in (starts, ends, axes, steps))]
    )


def movement(rng: Rng) -> Node:
    op = pick(rng, ["Transpose", "Transpose", "Expand", "Tile", "Concat", "Split", "Trilu"])
    x = values(rng, shape(rng, 2, 5), pick(rng, ANY))
    axis = between(rng, -x.ndim, x.ndim - 1)
    if op == "Transpose":
        return Node(op, 13, [x], {"perm": rng.permutation(x.ndim).tolist()})
    if op == "Expand":
        first, second = operand_shapes(rng, 2)
        return Node(op, 13, [values(rng, first, x.dtype), ints(second)])
    if op == "Tile":
        return Node(op, 13, [x, ints([pick(rng, [1, 1, 2, 3]) for _ in x.shape])])
    if op == "Trilu":
        return Node(op, 14, [x, ints(between(rng, -6, 6))], {"upper": between(rng, 0, 1)})
    parts = np.split(x, np.sort(rng.integers(0, x.shape[axis] + 1, 2)), axis)
    if op == "Concat":
        return Node(op, 13, parts, {"axis": axis})
    return Node(op, 18, [x, ints([part.shape[axis] for part in parts])], {"axis": axis}, 3)


def indexing(rng: Rng) -> Node:
    op = pick(rng, ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"])
    x = values(rng, shape(rng, 1, empty=False), pick(rng, ["float32", "float64", "int32", "int8"]))
    axis = between(rng, -x.ndim, x.ndim - 1)
    attributes = {"axis": axis}
    if op.endswith("ND"):
        batch = between(rng, 0, x.ndim - 1) if op == "GatherND" else 0
        sizes = x.shape[batch : between(rng, batch + 1, x.ndim)]
        indices = rng.integers(
            -ints(sizes), sizes, [*x.shape[:batch], *shape(rng, 0, 1), len(sizes)]
        )
        selected = [*indices.shape[:-1], *x.shape[len(sizes) :]]
        attributes = {"batch_dims": batch} if batch else {}
    else:
        selected = shape(rng, 0, 2) if op == "Gather" else [between(rng, 1, dim) for dim in x.shape]
        indices = ints(rng.integers(-x.shape[axis], x.shape[axis], selected))
    if op.startswith("Gather"):
        return Node(op, 13, [x, indices], attributes)
    attributes["reduction"] = pick(rng, ["add", "mul", "min", "max"])
    return Node(op, 18, [x, indices, values(rng, selected, x.dtype, most=2)], attributes)


def einsum(rng: Rng) -> Node:
    sizes = {letter: between(rng, 1, 4) for letter in "abcdE"}
    terms = [
        "".join(rng.choice(list(sizes), between(rng, 1, 3))) for _ in range(between(rng, 1, 3))
    ]
    batch, dots = pick(rng, [([], ""), ([2, 3], "...")])
    dtype = pick(rng, ["float32", "float64", "int32", "int64"])
    inputs = [values(rng, batch + [sizes[c] for c in term], dtype, most=5) for term in terms]
    equation = ",".join(dots + term for term in terms)
    if rng.random() < 0.7:
        used = rng.permutation(sorted(set("".join(terms))))
        equation += f" -> {dots}" + "".join(used[: between(rng, 0, len(used))])
    return Node("Einsum", 12, inputs, {"equation": equation}, atol=1e-4)


GENERATORS = [
    broadcasting,
    variadic,
    power,
    unary,
    cast,
    reductions,
    along_an_axis,
    pad,
    slices,
    movement,
    indexing,
    einsum,
]
