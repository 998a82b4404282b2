"""Small TFLite files with what recipes cannot express, built with LiteRT's own schema."""

from collections.abc import Sequence

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def pack(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class Subgraph:
    """Adds a subgraph to a model. Its tensors go by name, and are all of one shape unless told."""

    def __init__(self, model: schema.ModelT, dtype: str, shape: Sequence[int] = (1, 4)) -> None:
        self.model = model
        self.dtype = dtype
        self.shape = shape
        self.index = len(model.subgraphs)
        self.table = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        model.subgraphs.append(self.table)

    def tensor(self, name: str, dtype: str = "", shape: Sequence[int] | None = None) -> int:
        names = [tensor.name for tensor in self.table.tensors]
        if name not in names:
            code = getattr(schema.TensorType, dtype or self.dtype)
            dims = list(self.shape if shape is None else shape)
            self.table.tensors.append(schema.TensorT(dims, code, name=name))
        return [*names, name].index(name)

    def constant(self, name: str, values: np.ndarray) -> schema.TensorT:
        tensor = self.table.tensors[self.tensor(name, values.dtype.name.upper(), values.shape)]
        tensor.buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
        return tensor

    def add(self, op: str, inputs: str, outputs: str) -> schema.OperatorT:
        code = getattr(schema.BuiltinOperator, op)
        operator = schema.OperatorT(len(self.model.operatorCodes))
        operator.inputs = [self.tensor(name) for name in inputs.split()]
        operator.outputs = [self.tensor(name) for name in outputs.split()]
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
        self.table.operators.append(operator)
        return operator

    def finish(self, inputs: str, outputs: str, signature: str = "") -> None:
        self.table.inputs = [self.tensor(name) for name in inputs.split()]
        self.table.outputs = [self.tensor(name) for name in outputs.split()]
        if signature:
            sides = [
                [schema.TensorMapT(name, self.tensor(name)) for name in names.split()]
                for names in (inputs, outputs)
            ]
            self.model.signatureDefs.append(schema.SignatureDefT(*sides, signature, self.index))


def new_model() -> schema.ModelT:
    return schema.ModelT(3, [], [], buffers=[schema.BufferT()], signatureDefs=[])


def delegate_order() -> schema.ModelT:
    """XNNPACK takes only the MUL, which so runs after the ADD that writes over its operand."""
    model = new_model()
    main = Subgraph(model, "INT32")
    main.constant("one", np.ones(4, np.int32))
    main.constant("two", np.full(4, 2, np.float32))
    main.tensor("real", "FLOAT32")
    main.tensor("doubled", "FLOAT32")
    main.add("ADD", "x one", "t")
    main.add("BITCAST", "t", "real")
    main.add("MUL", "real two", "doubled")
    main.add("BITCAST", "real", "bits")
    main.add("ADD", "bits one", "w")
    main.add("ADD", "w one", "y")
    main.finish("x", "doubled y", "main")
    return model


def add_chain(model: schema.ModelT, signature: str = "") -> Subgraph:
    """The planner lets MUL write over t, through a view. Rightly o1 is 10(x - 1), and o2 x - 1."""
    chain = Subgraph(model, "INT32")
    chain.constant("one", np.ones(1, np.int32))
    chain.constant("ten", np.full(1, 10, np.int32))
    chain.constant("shape", np.array([1, 4], np.int32))
    chain.add("NEG", "x", "a")
    chain.add("ADD", "a one", "t")
    chain.add("RESHAPE", "t shape", "v")
    chain.add("MUL", "v ten", "m")
    chain.add("NEG", "m", "o1")
    chain.add("NEG", "t", "o2")
    chain.finish("x", "o1 o2", signature)
    return chain


def plain() -> schema.ModelT:
    model = new_model()
    main = Subgraph(model, "INT32")
    main.add("NEG", "p", "q")
    main.finish("p", "q", "plain")
    return model


def second_signature() -> schema.ModelT:
    model = plain()
    add_chain(model, "chain").table.tensors[3].shapeSignature = [-1, 4]
    return model


def harmless_signature() -> schema.ModelT:
    """The engine lacks the second signature's operator."""
    model = plain()
    second = Subgraph(model, "FLOAT32")
    second.add("MATRIX_DIAG", "x", "y")
    second.finish("x", "y", "diagonal")
    return model


def unknown_type() -> schema.ModelT:
    """The second of three signatures has a constant of a type that a later schema may add."""
    model = plain()
    second = Subgraph(model, "FLOAT32")
    second.constant("w", np.ones(4, np.uint8)).type = 99
    second.add("CAST", "w", "y")
    second.finish("", "y", "later")
    add_chain(model, "chain")
    return model


def blockwise() -> schema.ModelT:
    """The weights have a scale for each 32 of a row, in a tensor that no operator reads."""
    model = new_model()
    main = Subgraph(model, "FLOAT32", (1, 64))
    weights = main.constant("w", np.arange(64, dtype=np.uint8))
    weights.type, weights.shape = schema.TensorType.INT4, [2, 64]
    main.constant("scales", np.array([[1, 2], [0.5, 4]], np.float16))
    weights.quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(main.tensor("scales"), -1, 32),
    )
    main.tensor("q", shape=(1, 2))
    layer = main.add("FULLY_CONNECTED", "p w", "q")
    layer.inputs.append(-1)
    layer.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions
    layer.builtinOptions = schema.FullyConnectedOptionsT()
    main.finish("p", "q", "main")
    add_chain(model, "chain")
    return model


def add_composite(subgraph: Subgraph, inputs: str, outputs: str, callee: int) -> None:
    operator = subgraph.add("STABLEHLO_COMPOSITE", inputs, outputs)
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = schema.StableHLOCompositeOptionsT("test.chain", callee, [0])


def composite() -> schema.ModelT:
    model = new_model()
    main = Subgraph(model, "INT32")
    add_composite(main, "p", "o1 o2", 1)
    main.finish("p", "o1 o2", "main")
    add_chain(model)
    return model


def viewed_body_input() -> schema.ModelT:
    """Two nodes call a body, whose first RESHAPE is no view, as it reads the body's input. So the
    planner counts the readers of u and not of x, and lets MUL write over v. Rightly o1 is 100p."""
    model = new_model()
    main, body = Subgraph(model, "INT32"), Subgraph(model, "INT32")
    add_composite(main, "p", "tenfold once", body.index)
    add_composite(main, "tenfold", "o1 o2", body.index)
    main.finish("p", "o1 o2", "main")
    body.constant("ten", np.full(1, 10, np.int32))
    body.constant("shape", np.array([1, 4], np.int32))
    for source, view in ["xu", "uv", "vw"]:
        body.add("RESHAPE", f"{source} shape", view)
    body.add("MUL", "w ten", "m")
    body.add("MAXIMUM", "m m", "a")
    body.add("MAXIMUM", "v x", "b")
    body.finish("x", "a b")
    return model


def call_once() -> schema.ModelT:
    """The chain gives a variable its first value."""
    model = new_model()
    main = Subgraph(model, "INT32")
    call = main.add("CALL_ONCE", "", "")
    call.builtinOptionsType = schema.BuiltinOptions.CallOnceOptions
    call.builtinOptions = schema.CallOnceOptionsT(1)
    init = add_chain(model)
    init.constant("x", np.array([[1, 2, 3, 4]], np.int32))
    init.add("ADD", "o1 o2", "sum")
    for subgraph in (main, init):
        add_handle(subgraph, "handle")
    init.add("ASSIGN_VARIABLE", "handle sum", "")
    init.finish("", "")
    main.add("READ_VARIABLE", "handle", "state")
    main.add("ADD", "state p", "q")
    main.finish("p", "q", "main")
    return model


def add_handle(subgraph: Subgraph, name: str) -> None:
    subgraph.tensor(name, "RESOURCE", ())
    handle = subgraph.add("VAR_HANDLE", "", name)
    handle.builtinOptionsType = schema.BuiltinOptions.VarHandleOptions
    handle.builtinOptions = schema.VarHandleOptionsT("", name)


def counter() -> schema.ModelT:
    """A variable starts at 100. Each call of "add" or "subtract" gives it, and then changes it by
    the input. The first does that in a branch whose result nothing reads."""
    model = new_model()
    add, subtract, init, branch = (Subgraph(model, "INT32") for _ in range(4))
    for subgraph, op, x, y in [(add, "ADD", "p", "q"), (subtract, "SUB", "r", "s")]:
        call = subgraph.add("CALL_ONCE", "", "")
        call.builtinOptionsType = schema.BuiltinOptions.CallOnceOptions
        call.builtinOptions = schema.CallOnceOptionsT(init.index)
        add_handle(subgraph, "total")
        subgraph.add("READ_VARIABLE", "total", y)
        subgraph.add(op, f"{y} {x}", "next")
    add.constant("always", np.array([True]))
    choice = add.add("IF", "always total next", "unused")
    choice.builtinOptionsType = schema.BuiltinOptions.IfOptions
    choice.builtinOptions = schema.IfOptionsT(branch.index, branch.index)
    add.finish("p", "q", "add")
    subtract.add("ASSIGN_VARIABLE", "total next", "")
    subtract.finish("r", "s", "subtract")
    add_handle(init, "total")
    init.constant("first", np.full((1, 4), 100, np.int32))
    init.add("ASSIGN_VARIABLE", "total first", "")
    init.finish("", "")
    branch.tensor("handle", "RESOURCE", ())
    branch.add("ASSIGN_VARIABLE", "handle value", "")
    branch.add("NEG", "value", "negated")
    branch.finish("handle value", "negated")
    return model


def index_list(values: Sequence[int], width: int) -> tuple[int, object]:
    kind = ["Int32Vector", "Uint16Vector", "Uint8Vector"][width]
    return getattr(schema.SparseIndexVector, kind), getattr(schema, kind + "T")(list(values))


def compressed_level(stored: np.ndarray, widths: tuple[int, int] = (0, 0)) -> object:
    return schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR,
        0,
        *index_list([0, *np.cumsum(stored.sum(axis=1))], widths[0]),
        *index_list(stored.nonzero()[1], widths[1]),
    )


def sparse(block: tuple[int, int] = (1, 2), order: tuple[int, int] = (0, 1)) -> schema.ModelT:
    """y = x + w, where w is stored as compressed rows or columns of dense blocks."""
    weight = np.arange(24, dtype=np.float32).reshape(4, 6)
    weight[1] = weight[:, 2:4] = weight[2:, :2] = 0
    blocks = weight.reshape(4 // block[0], block[0], 6 // block[1], block[1])
    blocks = blocks.transpose(2 * order[0], 2 * order[1], 1, 3)
    stored = blocks.any(axis=(2, 3))
    levels = [schema.DimensionMetadataT(0, size) for size in blocks.shape]
    levels[1] = compressed_level(stored, (block[1] - 1, 2 - block[0]))
    model = new_model()
    main = Subgraph(model, "FLOAT32", weight.shape)
    tensor = main.constant("stored", blocks[stored])
    tensor.shape = list(weight.shape)
    tensor.sparsity = schema.SparsityParametersT([*order, 2, 3], [0, 1], levels)
    main.add("DENSIFY", "stored", "w")
    main.add("ADD", "x w", "y")
    main.finish("x", "y", "main")
    return model


def narrow(dtype: str = "INT2") -> schema.ModelT:
    """y = x + w, where w is cast from a type of 8 bits or fewer."""
    model = new_model()
    main = Subgraph(model, "FLOAT32")
    size = {"INT2": 1, "INT4": 2, "UINT4": 2}.get(dtype, 4)
    tensor = main.constant("stored", np.array([0xC9, 0x36, 0x41, 0xB8][:size], np.uint8))
    tensor.type, tensor.shape = getattr(schema.TensorType, dtype), [1, 4]
    main.add("CAST", "stored", "w")
    main.add("ADD", "x w", "y")
    main.finish("x", "y", "main")
    return model
