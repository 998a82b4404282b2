"""One call into the library: text, errors, notices, callbacks and Ctrl-C."""

import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from functools import partial
from types import FrameType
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
        self.exception: BaseException | None = None  # is raised however the job ends
        self.refusal: Exception | None = None  # is raised if the job ends on it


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


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__package__") == __package__


def _keep_unraisable(outer: Callable[[Any], object], unraisable: Any) -> None:
    """A signal's handler runs on entry to a callback, where no `try` can catch what it raises.

    ctypes would print that and go on, without the hazard or the failed case that it was given.
    """
    if unraisable.exc_traceback and _is_ours(unraisable.exc_traceback.tb_frame):
        pending.exception = unraisable.exc_value
    else:
        outer(unraisable)


def _warn(notice: str) -> None:
    """Names the user's line, since a warning is shown only once for each line."""
    frame, level = sys._getframe(), 1
    while _is_ours(frame) and frame.f_back:
        frame, level = frame.f_back, level + 1
    warnings.warn(notice, Notice, stacklevel=level)


def call(function: Any, *arguments: Any) -> None:
    message = native.Message()
    is_main = threading.current_thread() is threading.main_thread()
    was_catching, hook = False, sys.unraisablehook
    try:
        if is_main:
            sys.unraisablehook = partial(_keep_unraisable, hook)
            was_catching = native.catch_interrupts(True)
        status = function(*arguments, message)
    finally:
        notices, exception, refusal = pending.notices, pending.exception, pending.refusal
        pending.notices, pending.exception, pending.refusal = [], None, None
        if is_main:
            sys.unraisablehook = hook
            native.catch_interrupts(was_catching)
    try:
        for notice in notices:
            _warn(notice)
    finally:  # a filter may have made the warning an error, which must not hide these
        if exception is not None:
            raise exception
        if status == native.INTERRUPTED:
            raise KeyboardInterrupt if refusal is None else refusal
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
