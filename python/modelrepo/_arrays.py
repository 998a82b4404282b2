"""NumPy arrays to and from mr_ndarrays."""

import os
from collections.abc import Mapping, Sequence
from ctypes import c_char, c_int64
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modelrepo import _native as native
from modelrepo._call import Error, encode

Arrays = dict[str, NDArray[Any]]
GivenArrays = Mapping[str, ArrayLike] | Sequence[ArrayLike] | NDArray[Any]


@lru_cache(maxsize=1024)
def _described(
    name: str | None, dtype: np.dtype[Any], shape: tuple[int, ...], size_bytes: int
) -> native.NdArray:
    """All but the data. Making this takes longer than a small model takes to run."""
    label = None if name is None else encode(name)
    dims = (c_int64 * len(shape))(*shape)
    return native.NdArray(label, dtype.name.encode(), len(shape), dims, None, size_bytes)


@cache
def _dtype_named(name: bytes) -> np.dtype[Any]:
    try:
        return np.dtype(name.decode())
    except TypeError:
        raise Error(f"NumPy knows {name.decode()} only once ml_dtypes is imported") from None


def _dense(given: ArrayLike) -> NDArray[Any]:
    array = np.asarray(given, order="C")
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


class Lent:
    """Arrays by name or by position, which the library may read for as long as this lives."""

    def __init__(self, given: GivenArrays) -> None:
        self._arrays: list[tuple[str | None, NDArray[Any]]]
        if isinstance(given, Mapping):
            self._arrays = [(name, _dense(array)) for name, array in given.items()]
        else:
            ordered: Any = given if isinstance(given, list | tuple) else [given]
            self._arrays = [(None, _dense(array)) for array in ordered]
        items = (native.NdArray * len(self._arrays))()
        for index, (name, array) in enumerate(self._arrays):
            items[index] = _described(name, array.dtype, array.shape, array.nbytes)
            items[index].data = array.ctypes.data
        self.arrays = native.NdArrays(items, len(items))


def _copy(item: native.NdArray) -> NDArray[Any]:
    data = (c_char * item.size_bytes).from_address(item.data)
    array: NDArray[Any] = np.ndarray(item.dims[: item.rank], _dtype_named(item.dtype), data)
    return array.copy()


def copies(arrays: native.NdArrays) -> Arrays:
    return {os.fsdecode(item.name): _copy(item) for item in arrays.items[: arrays.count]}
