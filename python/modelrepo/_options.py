"""Keyword arguments as mr_options."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from modelrepo import _native as native
from modelrepo._arrays import Arrays, GivenArrays, Lent, copies
from modelrepo._call import Error, StrPath, call, encode, on_notice, pending

Function = Callable[[str, Arrays], GivenArrays]
Option = StrPath | float | Mapping[str, object] | Sequence[str] | GivenArrays | Function | None


def _as_runtime(function: Function) -> Any:
    """An error ends the job, unless the function was given only a part of the model."""
    lent = None

    def run(outputs: Any, _: object, model: bytes, inputs: Any, message: Any) -> int:
        nonlocal lent
        pending.refusal = None
        if pending.exception is not None:
            return native.INTERRUPTED
        try:
            returned = function(os.fsdecode(model), copies(inputs[0]))
            if returned is None:
                raise Error("the runtime's function returned None, not the model's outputs")
            lent = Lent(returned)
            outputs[0] = lent.arrays
            return native.OK
        except Exception as exception:
            pending.refusal = exception
            message[0].message = repr(exception).encode(errors="replace")[:200]
        except BaseException as exception:
            pending.exception = exception
        return native.INTERRUPTED

    return native.Runtime(run)


def _words(value: object) -> list[bytes | None]:
    """What follows the flag, for each time that a command line would have it."""

    def word(item: object) -> str:
        if isinstance(item, list | tuple):
            return ",".join(map(str, item))
        return os.fspath(item) if isinstance(item, os.PathLike) else str(item)

    if isinstance(value, bool):
        return [None] * value
    if isinstance(value, Mapping):
        return [encode(f"{key}={word(item)}") for key, item in value.items()]
    return [encode(word(item)) for item in (value if isinstance(value, list | tuple) else [value])]


@contextmanager
def options_from(given: Mapping[str, Any]) -> Iterator[Any]:
    handle = native.Handle()
    lent: list[Lent] = []
    call(native.options_new, handle)
    try:
        native.options_on_notice(handle, on_notice, None)
        for key, value in given.items():
            name = encode(key.replace("_", "-"))
            if key == "runtime" and callable(value):
                runtime = _as_runtime(value)
                label = encode("python:" + getattr(value, "__name__", type(value).__name__))
                call(native.options_add_runtime, handle, label, runtime, None)
            elif key in ("inputs", "outputs") and not isinstance(value, str | os.PathLike | None):
                lent.append(Lent(value))
                call(native.options_add_arrays, handle, name, lent[-1].arrays)
            elif value is not None:
                for word in _words(value):
                    call(native.options_add, handle, name, word)
        yield handle
    finally:
        native.options_free(handle)
