"""Running a model in the engine."""

import os
from contextlib import nullcontext

from modelrepo import _native as native
from modelrepo._arrays import Arrays, GivenArrays, Lent, copies
from modelrepo._call import Closing, Resource, call
from modelrepo._options import Option, options_from
from modelrepo._results import Tensor
from modelrepo._store import Model, Store, encode_model


def _tensor(item: native.NdArray) -> Tensor:
    shape = tuple(size if size >= 0 else None for size in item.dims[: max(item.rank, 0)])
    return Tensor(os.fsdecode(item.name), item.dtype.decode(), shape if item.rank >= 0 else None)


class Session(Closing):
    """A model file, or a version in `store`, loaded once. Threads that share one take turns."""

    def __init__(self, model: Model, *, store: Store | None = None, **options: Option) -> None:
        handle = native.Handle()
        self._name = encode_model(model)
        with store._resource if store else nullcontext() as source, options_from(options) as chosen:
            call(native.session_open, handle, source, self._name, chosen)
        self._resource = Resource("session", handle, native.session_close)
        sides = native.NdArrays(), native.NdArrays()
        native.session_describe(*sides, handle)
        self.inputs, self.outputs = ([*map(_tensor, side.items[: side.count])] for side in sides)

    def __repr__(self) -> str:
        return f"Session({os.fsdecode(self._name)!r})"

    def run(self, inputs: GivenArrays) -> Arrays:
        """Takes arrays by name or in the model's order, and gives the outputs by name."""
        lent, outputs = Lent(inputs), native.NdArrays()
        with self._resource as session:
            call(native.session_run, outputs, session, lent.arrays)
            return copies(outputs)

    def reset(self) -> None:
        """Starts the state inside the model fresh. Otherwise it carries over from run to run."""
        with self._resource as session:
            native.session_reset(session)
