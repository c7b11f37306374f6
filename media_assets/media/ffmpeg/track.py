"""Finds the frame that is on screen at a given time, and shows it as a player would."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from PIL import Image

from media_assets.media import colour, pictures
from media_assets.media.colour.signal import Signal
from media_assets.media.decoding import Damaged, Refusal
from media_assets.media.ffmpeg import containers

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

# By the signs of the display matrix's upper left 2 x 2. Its angle alone would lose mirroring.
_UPRIGHT: dict[tuple[int, ...], Image.Transpose] = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
}
_BT709, _UNSTATED = 1, 2
_SEEK_FROM_S = 5  # about the gap between key frames: over more, seeking beats decoding everything
_ROUNDING_S = 0.001  # Matroska keeps times in milliseconds


def video_stream(container: InputContainer) -> VideoStream | None:
    """The first track of moving pictures. FFmpeg lists cover art as video, too."""
    return next((s for s in container.streams.video if not s.disposition & s.disposition.attached_pic), None)


def require_video_stream(container: InputContainer) -> VideoStream:
    stream = video_stream(container)
    if stream is None:
        raise Refusal("it has no video track. Leave it out, or ask ma.video.probe(item).width first.")
    containers.require_decoder(stream)
    return stream


def to_picture(frame: VideoFrame, size: tuple[int, int]) -> Image.Image:
    plane = frame.reformat(*size, "rgb24", interpolation="BICUBIC").planes[0]
    return Image.frombytes("RGB", size, bytes(plane), "raw", "RGB", plane.line_size)


class VideoTrack:
    """Times are in seconds from the first frame. With `every_s`, only its multiples may be asked for."""

    def __init__(self, container: InputContainer, every_s: float | None = None) -> None:
        stream = require_video_stream(container)
        pictures.check_pixels(stream.codec_context.width, stream.codec_context.height)
        self._container, self.stream = container, stream
        self._every_s: float | None = None
        self._after_first = self._decoded()
        first = next(self._after_first, None)
        if first is None:
            raise Damaged("it has no frames")
        self.first = first
        self._origin, self._every_s = first.time or 0.0, every_s
        self._stored_size = max(1, round(first.width * (stream.sample_aspect_ratio or 1))), first.height
        pictures.check_pixels(*self._stored_size)
        signs = _matrix_signs(first)
        self._turn = _UPRIGHT.get(signs)
        self.size = self._stored_size[::-1] if self._turn is not None and not signs[0] else self._stored_size

    def frames_at(self, times: Iterable[float]) -> Iterator[tuple[float, VideoFrame]]:
        """Each of the rising `times` with the frame on screen, until the video ends. Call it once."""
        shown, frames = self.first, self._after_first
        following, seek_from = next(frames, None), float(_SEEK_FROM_S)
        for time_s in times:
            if following is not None and time_s - self._time(following) > seek_from:
                shown, frames = self._seek(time_s)
                # Where key frames are rare, every seek would decode the same long stretch again.
                seek_from = max(seek_from, time_s - self._time(shown))
                following = next(frames, None)
            while following is not None and self._time(following) <= time_s + _ROUNDING_S:
                shown, following = following, next(frames, None)
            if following is None and time_s and time_s + _ROUNDING_S >= self._end(shown):
                return
            yield time_s, shown

    def picture(self, frame: VideoFrame, max_size: int | None) -> Image.Image:
        shorter, longer = sorted((frame.width, frame.height))
        # Players take HD that states no matrix for BT.709, and FFmpeg takes it for BT.601.
        if frame.colorspace == _UNSTATED and (longer >= 1280 or shorter > 576):
            frame.colorspace = _BT709
        picture = to_picture(frame, pictures.fit(self._stored_size, max_size))
        picture = colour.from_signal(picture, Signal(frame.color_primaries, frame.color_trc))
        return picture if self._turn is None else picture.transpose(self._turn)

    def _seek(self, time_s: float) -> tuple[VideoFrame, Iterator[VideoFrame]]:
        """A frame at or before `time_s`, and those after it."""
        for back in (0, 2, 10, 60, time_s + 1):  # a format with no index lands past the key frame
            self._container.seek(max(0, int((self._origin + time_s - back) * 1e6)))
            frames = self._decoded()
            if (frame := next(frames, None)) is not None and self._time(frame) <= time_s + _ROUNDING_S:
                return frame, frames
        raise Damaged(f"it has no key frame before {time_s:.1f} s")

    def _decoded(self) -> Iterator[VideoFrame]:
        for _, frames in containers.decoded(self._packets()):
            yield from frames or ()

    def _packets(self) -> Iterator[Packet[Any]]:
        """The decoder may skip a frame that none refers to, if another replaces it before the next time that is due."""
        decoder, latest = self.stream.codec_context, -math.inf
        for packet in containers.packets(self._container, self.stream):
            decoder.skip_frame = "DEFAULT"
            # In other codecs, FFmpeg also skips some frames that are referred to.
            if self._every_s and decoder.name == "h264" and packet.pts is not None:
                time_s = float(packet.pts * packet.time_base) - self._origin
                due_s = math.ceil((time_s - 2 * _ROUNDING_S) / self._every_s) * self._every_s
                if time_s < latest < due_s:
                    decoder.skip_frame = "NONREF"
                latest = max(latest, time_s)
            yield packet

    def _time(self, frame: VideoFrame) -> float:
        return (frame.time or 0.0) - self._origin

    def _end(self, frame: VideoFrame) -> float:
        stated = frame.duration * (frame.time_base or 0)
        return self._time(frame) + float(stated or 1 / (self.stream.guessed_rate or 25))


def _matrix_signs(frame: VideoFrame) -> tuple[int, ...]:
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return (1, 0, 0, 1)
    a, b, _, c, d, *_ = array("i", bytes(side_data))
    return tuple(round(value / (max(abs(a), abs(b), abs(c), abs(d)) or 1)) for value in (a, b, c, d))
