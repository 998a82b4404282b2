"""Keyword arguments as mr_options."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from modelrepo import _native as native
from modelrepo._arrays import Arrays, GivenArrays, Lent, copies
from modelrepo._call import Error, StrPath, call, encode, on_notice

Function = Callable[[str, Arrays], GivenArrays]
Option = StrPath | float | Mapping[str, object] | Sequence[str] | GivenArrays | Function | None


class _Runtime:
    """A Python function as the runtime. Its last exception is kept, in case the job ends on it."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.exception: BaseException | None = None
        self.callback = native.Runtime(self._run)

    def _run(self, outputs: Any, _: object, model: bytes, inputs: Any, message: Any) -> int:
        self.exception = None
        try:
            returned = self.function(os.fsdecode(model), copies(inputs[0]))
            if returned is None:
                raise Error("the runtime's function returned None, not the model's outputs")
            self._returned = Lent(returned)
            outputs[0] = self._returned.arrays
        except BaseException as exception:
            self.exception = exception
            message[0].message = repr(exception).encode(errors="replace")[:200]
            return native.INTERRUPTED
        return native.OK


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
    runtime = None
    call(native.options_new, handle)
    try:
        native.options_on_notice(handle, on_notice, None)
        for key, value in given.items():
            name = encode(key.replace("_", "-"))
            if key == "runtime" and callable(value):
                runtime = _Runtime(value)
                label = encode("python:" + getattr(value, "__name__", type(value).__name__))
                call(native.options_add_runtime, handle, label, runtime.callback, None)
            elif key in ("inputs", "outputs") and not isinstance(value, str | os.PathLike | None):
                lent.append(Lent(value))
                call(native.options_add_arrays, handle, name, lent[-1].arrays)
            elif value is not None:
                for word in _words(value):
                    call(native.options_add, handle, name, word)
        yield handle
    except KeyboardInterrupt:
        if runtime is None or runtime.exception is None:
            raise
        raise runtime.exception from runtime.exception.__cause__
    finally:
        native.options_free(handle)
