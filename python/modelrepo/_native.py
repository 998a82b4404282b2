"""The declarations of modelrepo.h, for ctypes. A call through them releases the GIL."""

from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_void_p,
)
from pathlib import Path
from typing import Any

OK, UNVERIFIED, INTERRUPTED = 0, 8, 9
SQL_INTEGER, SQL_REAL, SQL_TEXT, SQL_BLOB, SQL_NULL = range(1, 6)


class Message(Structure):
    _fields_ = [("message", c_char * 2048)]


class Ref(Structure):
    _fields_ = [("text", c_char * 320), ("version", c_int64)]


class HazardInfo(Structure):
    _fields_ = [
        ("kind", c_char_p),
        ("node", c_char_p),
        ("op", c_char_p),
        ("position", c_int),
        ("tensor", c_char_p),
        ("victim", c_char_p),
        ("reader", c_char_p),
        ("certain", c_bool),
    ]


class CaseInfo(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("passed", c_bool),
        ("max_error", c_double),
        ("report", c_char_p),
        ("model", c_char_p),
        ("summary", c_char_p),
        ("verdict", c_char_p),
        ("noise_ratio", c_double),
        ("culprit", c_char_p),
        ("override", c_char_p),
    ]


class NdArray(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("dtype", c_char_p),
        ("rank", c_int),
        ("dims", POINTER(c_int64)),
        ("data", c_void_p),
        ("size_bytes", c_size_t),
    ]


class NdArrays(Structure):
    _fields_ = [("items", POINTER(NdArray)), ("count", c_size_t)]


class StoredCase(Structure):
    _fields_ = [
        ("model", c_char_p),
        ("extension", c_char_p),
        ("name", c_char_p),
        ("sample_count", c_int64),
        ("signature", c_char_p),
    ]


class SqlValue(Structure):
    _fields_ = [
        ("type", c_int),
        ("integer", c_int64),
        ("real", c_double),
        ("bytes", POINTER(c_char)),
        ("size_bytes", c_size_t),
    ]


Handle = Context = c_void_p
Text = c_char_p
Arrays = POINTER(NdArrays)
Count = POINTER(c_size_t)
Values = POINTER(SqlValue)

OnNotice = CFUNCTYPE(None, Context, Text)
OnHazard = CFUNCTYPE(None, Context, POINTER(HazardInfo))
OnCase = CFUNCTYPE(None, Context, POINTER(CaseInfo))
OnStoredCase = CFUNCTYPE(None, Context, POINTER(StoredCase))
OnSample = CFUNCTYPE(None, Context, Arrays, Arrays)
OnRow = CFUNCTYPE(None, Context, POINTER(Text), Values, c_size_t)
Runtime = CFUNCTYPE(c_int, Arrays, Context, Text, Arrays, POINTER(Message))

_library = CDLL(str(Path(__file__).with_name("libmodelrepo.so")))


def _plain(name: str, *arguments: Any, result: Any = None) -> Any:
    function = _library["mr_" + name]
    function.argtypes, function.restype = arguments, result
    return function


def _fallible(name: str, *arguments: Any) -> Any:
    return _plain(name, *arguments, POINTER(Message), result=c_int)


catch_interrupts = _plain("catch_interrupts", c_bool, result=c_bool)

options_new = _fallible("options_new", POINTER(Handle))
options_free = _plain("options_free", Handle)
options_add = _fallible("options_add", Handle, Text, Text)
options_add_arrays = _fallible("options_add_arrays", Handle, Text, Arrays)
options_add_runtime = _fallible("options_add_runtime", Handle, Text, Runtime, Context)
options_on_notice = _plain("options_on_notice", Handle, OnNotice, Context)

store_open = _fallible("store_open", POINTER(Handle), Text, c_bool)
store_close = _plain("store_close", Handle)
store_on_notice = _plain("store_on_notice", Handle, OnNotice, Context)
store_export = _fallible("store_export", Handle, Text, Text)
store_sql = _fallible("store_sql", Handle, Text, Values, c_size_t, OnRow, Context)
store_cases = _fallible("store_cases", Handle, Text, OnStoredCase, Context)
store_read_sample = _fallible("store_read_sample", Handle, Text, Text, c_int64, OnSample, Context)
store_verify_sample = _fallible(
    "store_verify_sample", Handle, Text, Text, c_int64, Handle, OnCase, Context
)

import_with = _fallible("import_with", POINTER(Ref), Handle, Text, Handle)
check_with = _fallible("check_with", Count, Handle, Text, Handle, OnHazard, Context)
fix_with = _fallible("fix_with", POINTER(Ref), Count, Handle, Text, Handle)
record_with = _fallible("record_with", Handle, Text, Handle)
verify_with = _fallible("verify_with", Count, Handle, Text, Handle, OnCase, Context)

session_open = _fallible("model_session_open", POINTER(Handle), Handle, Text, Handle)
session_close = _plain("model_session_close", Handle)
session_reset = _plain("model_session_reset", Handle)
session_describe = _plain("model_session_describe", Arrays, Arrays, Handle)
session_run = _fallible("model_session_run", Arrays, Handle, Arrays)
