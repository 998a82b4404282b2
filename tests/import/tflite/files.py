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
    second.add("SIGN", "x", "y")
    second.finish("x", "y", "sign")
    return model


def composite() -> schema.ModelT:
    model = new_model()
    main = Subgraph(model, "INT32")
    operator = main.add("STABLEHLO_COMPOSITE", "p", "o1 o2")
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = schema.StableHLOCompositeOptionsT("test.chain", 1, [0])
    main.finish("p", "o1 o2", "main")
    add_chain(model)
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
        subgraph.tensor("handle", "RESOURCE", ())
        handle = subgraph.add("VAR_HANDLE", "", "handle")
        handle.builtinOptionsType = schema.BuiltinOptions.VarHandleOptions
        handle.builtinOptions = schema.VarHandleOptionsT("", "state")
    init.add("ASSIGN_VARIABLE", "handle sum", "")
    init.finish("", "")
    main.add("READ_VARIABLE", "handle", "state")
    main.add("ADD", "state p", "q")
    main.finish("p", "q", "main")
    return model
