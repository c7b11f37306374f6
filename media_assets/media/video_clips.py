"""Cuts a video at key frames, copying its packets."""

from __future__ import annotations

import io
import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

from media_assets.media import containers
from media_assets.media.decoding import Damaged, Refusal

if TYPE_CHECKING:
    from av import Packet, VideoStream
    from av.container import InputContainer
    from av.stream import Stream

# The first of these that can hold all the codecs is used, then Matroska, then the file's own format.
_FORMATS = (
    ("mp4", ".mp4", {"h264", "hevc", "av1", "mpeg4", "aac", "mp3", "ac3", "eac3", "alac"}),
    ("webm", ".webm", {"vp8", "vp9", "av1", "opus", "vorbis"}),
)
_OWN_EXTENSIONS = {"asf": ".wmv", "avi": ".avi", "flv": ".flv", "mov": ".mov", "mpegts": ".ts", "ogg": ".ogv"}
_AUDIO_LAG_S = 3  # how far sound may trail its pictures in the file


class Clip(NamedTuple):
    """A playable file. `extension` has its dot."""

    start_s: float
    duration_s: float
    data: bytes
    extension: str


def cut(container: InputContainer, video: VideoStream, seconds: float) -> Iterator[Clip]:
    streams: list[Stream] = [video, *(s for s in container.streams.audio[:1] if s.codec_context)]
    format, extension = _format(container, streams)
    runs: deque[list[Packet[Any]]] = deque()  # the pictures of each clip that is not yet written
    sound: deque[Packet[Any]] = deque()
    origin, next_cut = Fraction(0), -math.inf

    def write_first() -> Clip:
        run = runs.popleft()
        start = _time(run[0])
        end = _time(runs[0][0]) if runs else max(_time(p) + (p.duration or 0) * p.time_base for p in run)
        while sound and (not runs or _time(sound[0]) < end):
            run.append(sound.popleft())
        return Clip(float(start - origin), float(end - start), _write(run, streams, start, format), extension)

    for packet in containers.packets(container, *streams):
        if not packet.size or (packet.pts is None and packet.dts is None):
            continue
        if packet.stream is not video:
            sound.append(packet)
        elif packet.is_keyframe and _time(packet) - origin >= next_cut:
            origin = origin if runs else _time(packet)
            next_cut = ((_time(packet) - origin + 1e-6) // seconds + 1) * seconds - 1e-6
            runs.append([packet])
        elif runs:
            runs[-1].append(packet)
        while len(runs) > 1 and _time(packet) > _time(runs[1][0]) + _AUDIO_LAG_S:
            yield write_first()
    if not runs:
        raise Damaged("it has no key frames")
    while runs:
        yield write_first()


def _time(packet: Packet[Any]) -> Fraction:
    return (packet.dts or 0 if packet.pts is None else packet.pts) * packet.time_base


def _format(container: InputContainer, streams: list[Stream]) -> tuple[str, str]:
    import av

    codecs = {stream.codec_context.codec.canonical_name for stream in streams}
    for name, extension, held in _FORMATS:
        if codecs <= held:
            return name, extension
    own = [(name, end) for name, end in _OWN_EXTENSIONS.items() if name in container.format.name.split(",")]
    for name, extension in [("matroska", ".mkv"), *own]:
        with suppress(ValueError), av.open(io.BytesIO(), "w", name) as trial:
            for stream in streams:
                trial.add_stream_from_template(stream, opaque=True)
            return name, extension
    raise Refusal(f"no format for clips holds {' and '.join(sorted(codecs))}. Convert the file, or exclude it.")


def _write(packets: list[Packet[Any]], streams: list[Stream], start: Fraction, format: str) -> bytes:
    import av

    buffer = io.BytesIO()
    # "bitexact" leaves out random ids, so that the same clip is the same blob.
    with av.open(buffer, "w", format, container_options={"fflags": "+bitexact"}) as output:
        copies = {stream.index: output.add_stream_from_template(stream, opaque=True) for stream in streams}
        for packet in sorted(packets, key=lambda p: -math.inf if p.dts is None else p.dts * p.time_base):
            shift = round(start / packet.time_base)
            packet.pts = None if packet.pts is None else packet.pts - shift
            packet.dts = None if packet.dts is None else packet.dts - shift
            packet.stream = copies[packet.stream.index]
            try:
                output.mux(packet)
            except av.FFmpegError as error:  # the file may play well, so it is not called corrupt
                raise Refusal(f"it cannot be cut as it is ({error.strerror}). Re-encode it, or exclude it.") from error
    return buffer.getvalue()
