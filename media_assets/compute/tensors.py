"""Dicts of tensors on their way between stages: packing, stacking and unstacking."""

import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from media_assets.errors import InvalidInputError

_REGION = 1 << 30  # the file is sparse: a region takes only the memory that was written to it
_SHARED_FROM = 16 << 10
_NUMBERS = (bool, int, float)


class Done(dict[str, Any]):
    """A finished row. When `preprocess` returns one, the later stages are skipped for it."""


class _Shared(NamedTuple):
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Exchange(NamedTuple):
    """A shared file with a region for each parcel in flight.

    A large array is written there once and read straight into its batch. It is never pickled or sent down a pipe.
    Between machines there is no such file, and parcels hold everything.
    """

    descriptor: int | None

    def pack(self, tensors: object, region: int) -> bytes:
        if not isinstance(tensors, Mapping):
            raise InvalidInputError(f"It gave a {type(tensors).__name__}. Return a dict of tensors.")
        packed, offset = {name: plain(value) for name, value in tensors.items()}, region * _REGION
        for name, value in packed.items():
            is_large = type(value) is np.ndarray and value.dtype.kind in "biufc" and value.nbytes >= _SHARED_FROM
            if is_large and self.descriptor is not None and offset + value.nbytes <= (region + 1) * _REGION:
                packed[name], rest = (
                    _Shared(offset, value.dtype, value.shape),
                    np.ascontiguousarray(value).data.cast("B"),
                )
                while rest:  # a short write is followed by the error that caused it
                    written = os.pwrite(self.descriptor, rest, offset)
                    rest, offset = rest[written:], offset + written
        return bytes(cloudpickle.dumps(packed))

    def unpack(self, parcel: bytes) -> dict[str, Any]:
        return {name: self._loaded(value) for name, value in pickle.loads(parcel).items()}

    def stack(self, parcels: Sequence[bytes]) -> dict[str, Any]:
        """Arrays of one shape and type become one array, and so do numbers of one type. The rest become lists."""
        rows = [pickle.loads(parcel) for parcel in parcels]
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: self._stacked([row.get(name) for row in rows]) for name in names}

    def _stacked(self, values: list[Any]) -> Any:
        forms = set(map(_form, values))
        if len(forms) > 1 or None in forms:
            return list(map(self._loaded, values))
        if not isinstance(first := values[0], _Shared):
            return np.stack(values)
        batch = np.empty((len(values), *first.shape), first.dtype)
        for value, row in zip(values, batch, strict=True):
            self._read(value, row)
        return batch

    def _loaded(self, value: Any) -> Any:
        return self._read(value, np.empty(value.shape, value.dtype)) if isinstance(value, _Shared) else value

    def _read(self, value: _Shared, into: NDArray[Any]) -> NDArray[Any]:
        assert self.descriptor is not None
        os.preadv(self.descriptor, [into.data.cast("B")], value.offset)
        return into


def unstack(result: object, count: int) -> list[Any]:
    """What `batchprocess` gave, for each row: a dict of tensors, a `Done`, or None."""
    if result is None:
        return [None] * count
    if isinstance(result, Mapping):
        columns = {name: _checked(plain(values), count, f"Its {name!r}") for name, values in result.items()}
        return [{name: values[index] for name, values in columns.items()} for index in range(count)]
    if not isinstance(result, list | tuple):
        raise InvalidInputError(f"It gave a {type(result).__name__}. Return a dict of tensors, or a list of rows.")
    return [None if row is None else Done(as_row(row)) for row in _checked(result, count, "Its list")]


def is_done(result: object) -> bool:
    return isinstance(result, Done) or _is_series(result)


def as_row(result: Any) -> dict[str, Any]:
    if not (isinstance(result, Mapping) or _is_series(result)):
        raise InvalidInputError(f"It gave a {type(result).__name__} for a row. Return a dict.")
    return {name: plain(value) for name, value in result.items()}


def plain(value: Any) -> Any:
    """A PyTorch or JAX tensor as a NumPy array. Anything else as it is."""
    if isinstance(value, np.ndarray | np.generic) or not hasattr(value, "__dlpack_device__"):
        return value
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def _is_series(result: object) -> bool:
    return type(result).__name__ == "Series" and hasattr(result, "items")


def _form(value: object) -> object:
    """Values of one form stack."""
    if isinstance(value, _Shared) or type(value) is np.ndarray or isinstance(value, np.number | np.bool):
        return type(value), value.dtype, value.shape
    too_large = type(value) is int and not -(2**63) <= value < 2**63
    return type(value) if type(value) in _NUMBERS and not too_large else None


def _checked(values: Any, count: int, what: str) -> Any:
    is_sequence = hasattr(values, "__len__") and not isinstance(values, str | bytes | Mapping)
    length = len(values) if is_sequence and getattr(values, "ndim", None) != 0 else None
    if length != count:
        has = "is a single value" if length is None else f"has length {length}"
        raise InvalidInputError(f"{what} {has}, for a batch of {count}. Return one entry for each row.")
    return list(values)
