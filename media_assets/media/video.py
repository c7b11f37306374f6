"""Moving pictures, upright and with square pixels. Needs the `av` extra."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple

from PIL import Image

from media_assets import formats
from media_assets.errors import InvalidInputError
from media_assets.media import pictures
from media_assets.media.decoding import require_positive
from media_assets.media.ffmpeg import containers
from media_assets.media.ffmpeg.clips import VideoClip as VideoClip
from media_assets.media.ffmpeg.clips import cut
from media_assets.media.ffmpeg.containers import available as available
from media_assets.media.ffmpeg.track import VideoTrack, require_video_stream, video_stream
from media_assets.media.pictures import PictureFormat
from media_assets.store.media.item import Item

MIME_TYPES = formats.decodable("video/")

# When results change, raise a number here: those items then run again. See `images.REVISIONS`.
REVISIONS = dict.fromkeys(formats.known("video/"), 1 if available() else -1)

_ASSUMED_DURATION_S = 10  # for the poster of a recording that states none


class VideoInfo(NamedTuple):
    """`width` and `height` are as displayed. They, `fps` and `codec` are None in a file that holds only sound."""

    width: int | None
    height: int | None
    duration_s: float | None
    fps: float | None
    codec: str | None
    has_audio: bool
    created_at: datetime | None


class Frame(NamedTuple):
    """What is on screen at `time_s`."""

    time_s: float
    image: Image.Image


def probe(item: Item) -> VideoInfo:
    """What the header and the first frame say."""
    with containers.opened(item, "video") as (container, _):
        duration_s, has_audio = containers.duration_s(container), bool(container.streams.audio)
        created_at = _created_at(container.metadata)
        if has_audio and video_stream(container) is None:
            return VideoInfo(None, None, duration_s, None, None, has_audio, created_at)
        track = VideoTrack(container)
        rate = track.stream.average_rate or track.stream.guessed_rate
        codec = track.stream.codec_context.codec.canonical_name
        return VideoInfo(*track.size, duration_s, float(rate) if rate else None, codec, has_audio, created_at)


def poster(item: Item, at_s: float | None = None, *, max_size: int | None = None) -> Image.Image:
    """The frame on screen at `at_s`. The default is a tenth of the way in, past any fade from black."""
    require_positive(at_s=at_s or None, max_size=max_size)
    with containers.opened(item, "video") as (container, _):
        track = VideoTrack(container)
        time_s = (containers.duration_s(container) or _ASSUMED_DURATION_S) / 10 if at_s is None else at_s
        if found := next(track.frames_at([time_s]), None):
            return track.picture(found[1], max_size)
        if at_s is not None:
            raise InvalidInputError(f"{item.label!r} ends before at_s={at_s}. Ask for an earlier time.")
        return track.picture(track.first, max_size)  # the pictures end sooner than the file said


def thumbnail(item: Item, size: int = 256, *, format: PictureFormat = "jpeg", quality: int = 80) -> bytes:
    """The poster frame with neither side over `size`, never enlarged."""
    require_positive(size=size)
    return pictures.encode(poster(item, max_size=size), format, quality)


def frames(item: Item, every_s: float = 1, *, max_size: int | None = None) -> Iterator[Frame]:
    """What is on screen at 0, `every_s`, twice `every_s` and so on. One frame is in memory at a time."""
    require_positive(every_s=every_s, max_size=max_size)
    containers.require_av("video")
    return _frames(item, every_s, max_size)


def clips(item: Item, seconds: float = 30) -> Iterator[VideoClip]:
    """Consecutive clips with their sound, not re-encoded: each starts at the first key frame from when it is due."""
    require_positive(seconds=seconds)
    containers.require_av("video")
    return _clips(item, seconds)


def _created_at(tags: dict[str, str]) -> datetime | None:
    """Exporting or trimming sets `creation_time` anew, and leaves the phone's own tags alone."""
    for name in ("com.apple.quicktime.creationdate", "date"):
        with suppress(KeyError, ValueError, OverflowError):
            if (stated := datetime.fromisoformat(tags[name])).tzinfo:
                return stated.astimezone(UTC)
    with suppress(KeyError, ValueError):
        return datetime.fromisoformat(tags["creation_time"])
    return None


def _frames(item: Item, every_s: float, max_size: int | None) -> Iterator[Frame]:
    with containers.opened(item, "video") as (container, source):
        track = VideoTrack(container, every_s)
        times = (float(number * every_s) for number in count())
        for time_s, frame in track.frames_at(times):
            yield source.checked(Frame(time_s, track.picture(frame, max_size)))


def _clips(item: Item, seconds: float) -> Iterator[VideoClip]:
    with containers.opened(item, "video") as (container, source):
        yield from map(source.checked, cut(container, require_video_stream(container), seconds))
