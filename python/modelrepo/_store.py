"""The store, and the jobs that also take a model file without one."""

import os
from collections.abc import Mapping, Sequence
from ctypes import c_size_t, create_string_buffer, string_at
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from warnings import warn

from modelrepo import _native as native
from modelrepo._arrays import Arrays, GivenArrays, copies
from modelrepo._call import (
    Closing,
    Error,
    Notice,
    Resource,
    StrPath,
    call,
    callback,
    encode,
    on_notice,
)
from modelrepo._options import Option, options_from
from modelrepo._results import CaseResult, Hazard, Repair, Verification, Version, from_struct

Model = StrPath | Version
SqlValue = int | float | str | bytes | None


def encode_model(model: Model) -> bytes:
    return encode(str(model) if isinstance(model, Version) else model)


def _split(ref: native.Ref) -> tuple[str, int]:
    return os.fsdecode(ref.text).rpartition(":")[0], ref.version


def _collect_results(results: list[CaseResult]) -> Any:
    def add(pointer: Any) -> None:
        info = pointer[0]
        error = info.max_error if info.max_error >= 0 else None
        ratio = info.noise_ratio if info.verdict else None
        results.append(from_struct(CaseResult, info, max_error=error, noise_ratio=ratio))

    return callback(native.OnCase, add)


def _check(store: Any, model: Model, options: dict[str, Option]) -> list[Hazard]:
    hazards: list[Hazard] = []
    each = callback(native.OnHazard, lambda info: hazards.append(from_struct(Hazard, info[0])))
    with options_from(options) as chosen:
        call(native.check_with, None, store, encode_model(model), chosen, each, None)
    return hazards


def _verify(store: Any, model: Model | None, options: dict[str, Option]) -> Verification:
    results: list[CaseResult] = []
    name = None if model is None else encode_model(model)
    with options_from(options) as chosen:
        call(native.verify_with, None, store, name, chosen, _collect_results(results), None)
    return Verification(tuple(results))


def check(path: StrPath, **options: Option) -> list[Hazard]:
    """The hazards of a model file. A part that was not checked draws a `Notice`."""
    return _check(None, path, options)


def verify(path: StrPath, **options: Option) -> Verification:
    """Holds `runtime` or `outputs` to the engine's outputs for a model file, within its noise."""
    return _verify(None, path, options)


def _to_sql(value: object) -> native.SqlValue:
    if value is None:
        return native.SqlValue(native.SQL_NULL)
    if isinstance(value, Integral) and -(2**63) <= int(value) < 2**63:
        return native.SqlValue(native.SQL_INTEGER, integer=int(value))
    if isinstance(value, Real):
        return native.SqlValue(native.SQL_REAL, real=float(value))
    if not isinstance(value, str | bytes):
        raise Error(f"SQL has no values of the type {type(value).__name__}")
    data = os.fsencode(value)
    kind = native.SQL_TEXT if isinstance(value, str) else native.SQL_BLOB
    return native.SqlValue(kind, bytes=create_string_buffer(data), size_bytes=len(data))


def _from_sql(value: native.SqlValue) -> SqlValue:
    data = string_at(value.bytes, value.size_bytes)
    if value.type == native.SQL_TEXT:
        return os.fsdecode(data)
    kinds = {native.SQL_INTEGER: value.integer, native.SQL_REAL: value.real, native.SQL_BLOB: data}
    return kinds.get(value.type)


class Store(Closing):
    """A store of models. Threads may share one, and then take turns."""

    def __init__(self, path: StrPath, *, create: bool = True) -> None:
        handle = native.Handle()
        call(native.store_open, handle, encode(path), create)
        self._resource = Resource("store", handle, native.store_close)
        self._exports: dict[str, TemporaryDirectory[str]] = {}
        self.path = Path(path)
        native.store_on_notice(handle, on_notice, None)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def close(self) -> None:
        super().close()
        while self._exports:
            self._exports.popitem()[1].cleanup()

    def import_model(self, source: StrPath, **options: Option) -> Version:
        """Stores a model file, a test folder or an address. Hazards are no error."""
        ref = native.Ref()
        with self._resource as store, options_from(options) as chosen:
            call(native.import_with, ref, store, encode(source), chosen)
        return Version(*_split(ref))

    def check(self, model: Model, **options: Option) -> list[Hazard]:
        """The hazards of a version or a file. A part that was not checked draws a `Notice`."""
        with self._resource as store:
            return _check(store, model, options)

    def fix(self, model: str | Version, **options: Option) -> Repair:
        """Gives a version without hazards, or raises `UnverifiedError`."""
        ref, count = native.Ref(), c_size_t()
        with self._resource as store, options_from(options) as chosen:
            call(native.fix_with, ref, count, store, encode_model(model), chosen)
        return Repair(*_split(ref), count.value)

    def record(self, model: str | Version, **options: Option) -> None:
        """Stores a case. `inputs` and `outputs` are arrays or paths."""
        with self._resource as store, options_from(options) as chosen:
            call(native.record_with, store, encode_model(model), chosen)

    def verify(self, model: Model | None = None, **options: Option) -> Verification:
        """Verifies the cases of a version, or of every model. A mismatch is no error.

        `runtime` is a runtime's name, or a function of the model's path and its inputs.
        """
        with self._resource as store:
            return _verify(store, model, options)

    def export(self, model: str | Version, path: StrPath) -> None:
        with self._resource as store:
            call(native.store_export, store, encode_model(model), encode(path))

    def sql(self, query: str, parameters: Sequence[SqlValue] = ()) -> list[dict[str, SqlValue]]:
        """Runs a query that only reads, with a parameter for each `?`."""
        rows: list[dict[str, SqlValue]] = []

        def add(names: Any, values: Any, count: int) -> None:
            rows.append({os.fsdecode(names[i]): _from_sql(values[i]) for i in range(count)})
            if len(rows[-1]) < count:
                raise Error("two columns of the query have one name; rename one with AS")

        if isinstance(parameters, Mapping | str | bytes):
            raise Error("the parameters of a query are a list or a tuple, in the query's order")
        bound = (native.SqlValue * len(parameters))(*map(_to_sql, parameters))
        each = callback(native.OnRow, add)
        with self._resource as store:
            call(native.store_sql, store, encode(query), bound, len(bound), each, None)
        return rows

    def cases(self, model: str | Version | None = None) -> list["Case"]:
        """The cases of a version, or of every model; one for each sample or step."""
        cases: list[Case] = []

        def add(item: Any) -> None:
            cases.extend(Case(self, item[0], sample) for sample in range(item[0].sample_count))

        name = None if model is None else encode_model(model)
        with self._resource as store:
            call(native.store_cases, store, name, callback(native.OnStoredCase, add), None)
        return cases


class Case:
    """One run of a stored case. Its arrays are read when they are asked for."""

    def __init__(self, store: Store, item: native.StoredCase, sample: int) -> None:
        self._store, self._extension = store, os.fsdecode(item.extension)
        self._key = (item.model, item.name, sample)
        self.version, self.name = os.fsdecode(item.model), os.fsdecode(item.name)
        self.signature = os.fsdecode(item.signature) if item.signature else None
        self.sample = sample if item.sample_count > 1 else None

    def __repr__(self) -> str:
        return f"{self.version}/{self.name}" + ("" if self.sample is None else f"/{self.sample}")

    @property
    def model(self) -> str:
        """The path of the model's file, which lasts until the store is closed."""
        exports = self._store._exports
        with self._store._resource:
            folder = exports.get(self.version) or TemporaryDirectory(prefix="modelrepo-")
            path = os.path.join(folder.name, "model" + self._extension)
            if self.version not in exports:
                self._store.export(self.version, path)
                exports[self.version] = folder
        return path

    @cached_property
    def _arrays(self) -> list[Arrays]:
        arrays: list[Arrays] = []
        take = callback(native.OnSample, lambda *sides: arrays.extend(copies(s[0]) for s in sides))
        with self._store._resource as store:
            call(native.store_read_sample, store, *self._key, take, None)
        return arrays

    @property
    def inputs(self) -> Arrays:
        return self._arrays[0]

    @property
    def references(self) -> Arrays:
        return self._arrays[1]

    def compare(self, outputs: GivenArrays, **options: Option) -> CaseResult:
        """Holds outputs, by name or in the model's order, to the references as `verify` does."""
        results: list[CaseResult] = []
        take = _collect_results(results)
        with (
            self._store._resource as store,
            options_from({**options, "outputs": outputs}) as chosen,
        ):
            call(native.store_verify_sample, store, *self._key, chosen, take, None)
        return results[0]

    def assert_matches(self, outputs: GivenArrays, **options: Option) -> None:
        """Fails as `compare` does. A remark on a pass, as that it means little, is a `Notice`."""
        __tracebackhide__ = True
        result = self.compare(outputs, **options)
        if not result:
            raise AssertionError(str(result))
        if result.report:
            warn(str(result), Notice, stacklevel=2)
