"""The worker's side of showing an item. Decoders run there, so a file that crashes or hangs one costs one picture."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from media_assets.compute.job import Job, Lost
from media_assets.errors import MediaAssetsError, TransientError
from media_assets.failures import CRASH, DECODER, TRANSIENT, Failure
from media_assets.media.previews import preview
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.media.item import Item

if TYPE_CHECKING:
    from media_assets.compute.pool import WorkerPool

TIMEOUT_S = 30
DRAWN = {"image": "images", "pdf": "pdf", "video": "video", "audio": "audio"}
"""The kinds of item that have a picture, and their decoders."""

Task = tuple[Callable[..., bytes], *tuple[Any, ...]]
_WAVE_S, _BARS = 60, 64


class DrawPreviews(Job):
    def __init__(self, reader: BlobReader, size: int) -> None:
        self._reader, self._size = reader, size

    def run(self, task: tuple[Any, ...]) -> bytes | None:
        return preview(Item(task, self._reader), self._size)


class Decode(Job):
    """A task is a function and its arguments."""

    def run(self, task: Task) -> bytes | Failure:
        try:
            return task[0](*task[1:])
        except Exception as error:
            reason = str(error) if isinstance(error, MediaAssetsError) else f"{type(error).__name__}: {error}"
            return Failure(reason, TRANSIENT if isinstance(error, TransientError) else DECODER)


def explained(outcome: bytes | Failure | Lost) -> bytes | Failure:
    if isinstance(outcome, Lost):
        return Failure(f"The decoder was lost: {outcome.reason.partition('. Raise')[0]}.", CRASH)
    return outcome


def run_one(pool: "WorkerPool", task: Task) -> bytes | Failure:
    (outcome,) = (each for _, outcomes in pool.run([task]) for each in outcomes)
    return explained(outcome)


def picture(item: Item, kind: str, size: int, page: int = 1) -> bytes:
    """A JPEG."""
    if kind == "audio":
        return _waveform(item, min(size, 512))
    return bytes(_decoder(kind).thumbnail(item, size, quality=85, **({"page": page} if kind == "pdf" else {})))


def facts(item: Item, kind: str) -> bytes:
    """What the header says, as JSON."""
    import msgspec

    return msgspec.json.encode(_decoder(kind).probe(item)._asdict())


def _decoder(kind: str) -> ModuleType:
    return importlib.import_module(f"media_assets.media.{DRAWN[kind]}")


def _waveform(item: Item, width: int) -> bytes:
    """Of its first minute."""
    import numpy as np
    from PIL import Image, ImageDraw

    from media_assets.media.pictures import encode

    samples = np.abs(next(_decoder("audio").clips(item, _WAVE_S, sample_rate=8000)).samples)
    peaks = np.array([part.max(initial=0) for part in np.array_split(samples, _BARS)])
    image, step = Image.new("RGB", (width, width * 3 // 4), "#232a44"), width / (_BARS + 8)
    pen, middle = ImageDraw.Draw(image), image.height / 2
    for bar, peak in enumerate(peaks / (peaks.max() or 1), 4):
        reach = 1 + 0.6 * middle * peak
        pen.rectangle((bar * step, middle - reach, (bar + 0.5) * step, middle + reach), "#93a8ff")
    return encode(image, "jpeg", 90)
