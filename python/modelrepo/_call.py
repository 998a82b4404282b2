"""One call into the library: text, errors, notices, callbacks and Ctrl-C."""

import os
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any, Self

from modelrepo import _native as native

StrPath = str | os.PathLike[str]


class Error(Exception):
    """The job could not be done. A hazard or a mismatch is a result, not an error."""


class UnverifiedError(Error):
    """The model has hazards that stand in the way."""


class Notice(UserWarning):
    """What the command prints beside its result, such as a part that was not checked."""


def encode(text: StrPath) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise Error(f"{text!r} holds a NUL character")
    return encoded


class _Pending(threading.local):
    """What callbacks leave for the call that this thread is in."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self.exception: BaseException | None = None


pending = _Pending()
on_notice = native.OnNotice(lambda _, message: pending.notices.append(os.fsdecode(message)))


def callback(prototype: Any, function: Callable[..., object]) -> Any:
    """Wraps a receiver of results. An exception cannot pass through C, so it waits for `call`."""

    def receive(_: object, *arguments: Any) -> None:
        try:
            function(*arguments)
        except BaseException as exception:
            pending.exception = exception

    return prototype(receive)


def call(function: Any, *arguments: Any) -> None:
    message = native.Message()
    is_main = threading.current_thread() is threading.main_thread()
    was_catching = False
    pending.exception = None
    try:
        was_catching = is_main and native.catch_interrupts(True)
        status = function(*arguments, message)
    finally:
        if is_main:
            native.catch_interrupts(was_catching)
        notices, pending.notices = pending.notices, []
        exception, pending.exception = pending.exception, None
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=3)
    if exception is not None:
        raise exception
    if status == native.INTERRUPTED:
        raise KeyboardInterrupt
    if status != native.OK:
        kind = UnverifiedError if status == native.UNVERIFIED else Error
        raise kind(os.fsdecode(message.message))


class Resource:
    """A handle that one thread uses at a time: `with resource as handle`."""

    def __init__(self, what: str, handle: Any, close: Callable[[Any], None]) -> None:
        self._what, self._handle = what, handle
        self._lock = threading.RLock()
        self._users = 0
        self._close = weakref.finalize(self, close, handle)
        self._close.atexit = False  # a daemon thread may still be using it

    def __enter__(self) -> Any:
        self._lock.acquire()
        if not self._close.alive:
            self._lock.release()
            raise Error(f"the {self._what} is closed")
        self._users += 1
        return self._handle

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        self._lock.release()

    def close(self) -> None:
        with self._lock:
            if self._users:
                raise Error(f"the {self._what} cannot be closed from within one of its jobs")
            self._close()


class Closing:
    _resource: Resource

    def close(self) -> None:
        self._resource.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
