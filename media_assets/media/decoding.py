"""Hands an item's bytes to a decoder, and tells a bad file from a failure to fetch it."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, TypeVar

from media_assets.errors import DecodeError, InvalidInputError, MediaAssetsError
from media_assets.store.item import Item

T = TypeVar("T")

_READ_WHOLE_BYTES = 16 * 2**20


class Refusal(Exception):
    """Why a file is not decoded, and the remedy. `decoding` adds the item's name."""


class Source:
    """The bytes under a decoder."""

    def __init__(self, stream: BinaryIO, fetch_errors: list[Exception]) -> None:
        self.stream, self._fetch_errors = stream, fetch_errors

    def checked(self, result: T) -> T:
        """`result`, unless a fetch failed on the way to it: decoders make do with the bytes that they got."""
        if self._fetch_errors:
            raise self._fetch_errors[0]
        return result


@contextmanager
def decoding(item: Item, kind: str) -> Iterator[Source]:
    """Turns a decoder's errors into `DecodeError`. An error in fetching the bytes comes out as it is."""
    fetch_errors: list[Exception] = []
    with ExitStack() as stack:
        if item.size <= _READ_WHOLE_BYTES:
            source = Source(io.BytesIO(item.read()), fetch_errors)
        else:
            guarded = _GuardedStream(stack.enter_context(item.open()), item.size, fetch_errors)
            source = Source(io.BufferedReader(guarded), fetch_errors)
        try:
            yield source
        except (MediaAssetsError, MemoryError, ImportError):
            raise
        except Exception as error:  # decoders raise all sorts on damaged input
            if not fetch_errors:
                raise DecodeError(f"Cannot decode {item.label!r} as {kind}: {_explain(error)}") from error
        source.checked(None)


def require_positive(**arguments: float | None) -> None:
    """A bad argument is the caller's mistake, and must not pass for a verdict on the file."""
    for name, value in arguments.items():
        if value is not None and not value > 0:
            raise InvalidInputError(f"{name}={value!r} cannot be used. Give a number above zero.")


def _explain(error: Exception) -> str:
    if isinstance(error, Refusal):
        return str(error)
    cause = (getattr(error, "strerror", None) or str(error) or type(error).__name__).strip().rstrip(".")
    return f"it is truncated or corrupt ({cause}). Replace the file with a good copy, or exclude it."


class _GuardedStream(io.RawIOBase):
    """Notes a failed read and reports the end of the file, since exceptions do not survive a trip through C."""

    def __init__(self, stream: BinaryIO, size: int, errors: list[Exception]) -> None:
        self._stream, self._size, self._errors, self._position = stream, size, errors, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise ValueError("an offset points before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._errors or self._position >= self._size:
            return 0
        try:
            self._stream.seek(self._position)
            data = self._stream.read(len(buffer))
        except Exception as error:
            self._errors.append(error)
            return 0
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        # The inherited one would fetch 8 KiB at a time.
        return b"".join(iter(lambda: self.read(_READ_WHOLE_BYTES), b""))
