"""Hands an item's bytes to a decoder, and tells a bad file from a failure to fetch it or a fault in the software."""

import io
import re
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, TypeVar

from media_assets.errors import DecodeError, InvalidInputError, MediaAssetsError, TransientError
from media_assets.store.media.item import Item
from media_assets.store.media.mime import HEAD_BYTES, sniff, tiff_or_raw

T = TypeVar("T")

_READ_WHOLE_BYTES = 16 * 2**20
_OWN_ERRORS = ("av", "imagecodecs", "pypdfium2", "rawpy")
PRIVATE_PILLOW = "_media_assets_pillow"
_PARSERS = {"PIL", PRIVATE_PILLOW, "tifffile"}  # these raise all sorts, down to a TypeError for a bad TIFF tag
_LACKS_A_FEATURE = re.compile(r"unsupported|not supported|not (yet )?implemented|cannot handle", re.IGNORECASE)


class Damaged(ValueError):
    """What our own checks find wrong with a file."""


class Refusal(Exception):
    """Why a file is not decoded, and the remedy. `decoding` adds the item's name."""


class Unsupported(Refusal):
    """A file that may well be sound."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is not supported. Convert the file, or exclude it.")


class MediaStream:
    """The bytes under a decoder."""

    def __init__(self, stream: BinaryIO, fetch_errors: list[Exception]) -> None:
        self.stream, self._fetch_errors = stream, fetch_errors

    def mime(self) -> str:
        """What the bytes alone say."""
        self.stream.seek(0)
        mime = sniff(self.stream.read(HEAD_BYTES), "")
        return (tiff_or_raw(self.stream) or mime) if mime == "image/tiff" else mime

    def checked(self, result: T) -> T:
        """`result`, unless a fetch failed on the way to it: decoders make do with the bytes that they got."""
        if self._fetch_errors:
            raise self._fetch_errors[0]
        return result


@contextmanager
def decoding(item: Item, kind: str) -> Iterator[MediaStream]:
    """Only a parser's complaint becomes a `DecodeError`. An error in fetching the bytes comes out as it is."""
    fetch_errors: list[Exception] = []
    with ExitStack() as stack:
        if item.size <= _READ_WHOLE_BYTES:
            source = MediaStream(io.BytesIO(item.read()), fetch_errors)
        else:
            guarded = _GuardedStream(stack.enter_context(item.open()), item.size, fetch_errors)
            source = MediaStream(io.BufferedReader(guarded), fetch_errors)
        try:
            yield source
        except (MediaAssetsError, MemoryError):
            raise
        except Exception as error:
            if not fetch_errors:
                family, why = (DecodeError, _explain) if _is_verdict(error) else (TransientError, _excuse)
                raise family(f"Cannot decode {item.label!r} as {kind}: {why(error)}") from error
        source.checked(None)


def require_positive(**arguments: float | None) -> None:
    """A bad argument is the caller's mistake, and must not pass for a verdict on the file."""
    for name, value in arguments.items():
        if value is not None and not value > 0:
            raise InvalidInputError(f"{name}={value!r} cannot be used. Give a number above zero.")


def _is_verdict(error: Exception) -> bool:
    if isinstance(error, Refusal | Damaged) or type(error).__module__.partition(".")[0] in _OWN_ERRORS:
        return True
    entered = {frame.f_globals.get("__package__") for frame, _ in traceback.walk_tb(error.__traceback__)}
    # These come when a library and a plugin do not fit each other.
    return bool(entered & _PARSERS) and not isinstance(error, AttributeError | ImportError | NameError)


def _excuse(error: Exception) -> str:
    return (
        f"the decoder itself failed ({type(error).__name__}: {error}), and the file is not at fault. Install the "
        "versions in media_assets' constraints.txt, or upgrade media_assets."
    )


def _explain(error: Exception) -> str:
    if isinstance(error, Refusal):
        return str(error)
    cause = (getattr(error, "strerror", None) or str(error) or type(error).__name__).strip().rstrip(".")
    if isinstance(error, NotImplementedError) or _LACKS_A_FEATURE.search(cause):
        return str(Unsupported(f"this variant of its format ({cause})"))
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
            raise Damaged("an offset points before the start of the file")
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
