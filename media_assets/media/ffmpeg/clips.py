"""Cuts a video at key frames, copying its packets."""

from __future__ import annotations

import io
import math
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from media_assets.media.decoding import Damaged, Refusal
from media_assets.media.ffmpeg import containers

if TYPE_CHECKING:
    from av import Packet, VideoStream
    from av.container import InputContainer
    from av.stream import Stream

# Browsers play these.
_WEB_FORMATS = {
    "mp4": {"h264", "hevc", "av1", "mpeg4", "aac", "mp3", "ac3", "eac3", "alac"},
    "webm": {"vp8", "vp9", "av1", "opus", "vorbis"},
}
# Its muxer claims nearly every codec, and aborts the process on some.
_MATROSKA = {
    *chain(*_WEB_FORMATS.values()),
    *("ffv1", "mjpeg", "mpeg1video", "mpeg2video", "prores", "theora"),
    *("dts", "flac", "mp2", "pcm_f32le", "pcm_s16be", "pcm_s16le", "pcm_s24le", "pcm_u8", "truehd"),
}
_EXTENSIONS = {"asf": ".wmv", "matroska": ".mkv", "mpegts": ".ts", "ogg": ".ogv", "vob": ".mpg"}  # else its name
_AMR_FRAME_S = Fraction(1, 50)
_AUDIO_LAG_S = 3  # how far sound may trail its pictures in the file


class VideoClip(NamedTuple):
    """A playable file. `extension` has its dot."""

    start_s: float
    duration_s: float
    data: bytes
    extension: str


class _Timed(NamedTuple):
    """A packet with its place in a clip. Writing overwrites the packet's own, and may have to be tried again."""

    packet: Packet[Any]
    track: int
    time_base: Fraction
    pts: int
    dts: int
    duration: int


def cut(container: InputContainer, video: VideoStream, seconds: float) -> Iterator[VideoClip]:
    streams: list[Stream] = [video, *(s for s in container.streams.audio[:1] if s.codec_context)]
    formats = _formats(container, streams)
    runs: deque[list[Packet[Any]]] = deque()  # the pictures of each clip that is not yet written
    sound: deque[Packet[Any]] = deque()
    origin, next_cut = Fraction(0), -math.inf

    def write_first() -> VideoClip:
        run = runs.popleft()
        start = _time(run[0])
        end = _time(runs[0][0]) if runs else max(_time(p) + (p.duration or 0) * p.time_base for p in run)
        heard = []
        while sound and (not runs or _time(sound[0]) < end):
            heard.append(sound.popleft())
        packets = sorted([*_timed(run, start), *_timed(heard, start)], key=lambda each: each.dts * each.time_base)
        data, format = _write(packets, streams, formats)
        return VideoClip(float(start - origin), float(end - start), data, _EXTENSIONS.get(format, f".{format}"))

    for packet in containers.packets(container, *streams):
        if not packet.size or (packet.pts is None and packet.dts is None):
            continue
        if packet.stream is not video:
            sound.extend(_single_frames(packet))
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


def _single_frames(packet: Packet[Any]) -> list[Packet[Any]]:
    """Phones put several frames of AMR in a packet, and FFmpeg writes only one."""
    decoder = packet.stream.codec_context
    if not decoder.codec.canonical_name.startswith("amr_"):
        return [packet]
    frames: list[Packet[Any]] = decoder.parse(bytes(packet))
    for number, frame in enumerate(frames):
        frame.stream, frame.time_base = packet.stream, packet.time_base
        frame.duration = round(_AMR_FRAME_S / packet.time_base)
        frame.pts = frame.dts = round((_time(packet) + number * _AMR_FRAME_S) / packet.time_base)
    return frames


def _timed(packets: list[Packet[Any]], start: Fraction) -> Iterator[_Timed]:
    """The packets of one track, counted from `start`. Muxers insist on decoding times that rise and precede showing."""
    shown = [round((_time(packet) - start) / packet.time_base) for packet in packets]
    decoded = [packet.dts - round(start / packet.time_base) for packet in packets if packet.dts is not None]
    is_sound = len(decoded) == len(shown) and all(map(int.__le__, decoded, shown))
    if not (is_sound and all(one < other for one, other in pairwise(decoded))):
        order = sorted(range(len(shown)), key=shown.__getitem__)
        for one, other in pairwise(order):
            shown[other] = max(shown[other], shown[one] + 1)
        delay = max(shown[index] - time for index, time in zip(order, shown, strict=True))
        decoded = [shown[index] - delay for index in order]
    for packet, pts, dts in zip(packets, shown, decoded, strict=True):
        yield _Timed(packet, packet.stream.index, packet.time_base, pts, dts, packet.duration or 0)


def _formats(container: InputContainer, streams: list[Stream]) -> list[str]:
    """FFmpeg's muxers, in the order in which they are tried. Only writing shows whether one takes these packets."""
    codecs = {stream.codec_context.codec.canonical_name for stream in streams}
    web = [name for name, held in _WEB_FORMATS.items() if codecs <= held]
    matroska = ["matroska"] if codecs <= _MATROSKA else []
    own = container.format.name.partition(",")[0]
    if own == "mov":  # what plays such a file may not play Matroska
        own = "3gp" if container.metadata.get("major_brand", "").startswith("3g") else own
        return [*web, own, "mov", *matroska]
    if own == "flv" and "speex" in codecs:  # that muxer aborts the process on it
        return ["mov"]
    return [*web, *matroska, "vob" if own in ("mpeg", "mpegvideo") else own, "mov"]


def _write(packets: list[_Timed], streams: list[Stream], formats: list[str]) -> tuple[bytes, str]:
    import av

    for format in formats:
        try:
            return _muxed(packets, streams, format), format
        except MemoryError:
            raise
        except (av.FFmpegError, ValueError):
            continue
    codecs = " and ".join(stream.codec_context.codec.canonical_name for stream in streams)
    raise Refusal(f"cutting its {codecs} without re-encoding is not supported. Convert the file, or exclude it.")


def _muxed(packets: list[_Timed], streams: list[Stream], format: str) -> bytes:
    import av

    buffer = io.BytesIO()
    # "bitexact" leaves out random ids, so that the same clip is the same blob.
    with av.open(buffer, "w", format, container_options={"fflags": "+bitexact"}) as output:
        copies = {stream.index: output.add_stream_from_template(stream, opaque=True) for stream in streams}
        video = streams[0].codec_context
        if format in ("mp4", "mov") and video.name == "hevc" and video.codec_tag != "hev1":
            copies[streams[0].index].codec_context.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default
        if format == "avi" and (sound := [each for each in packets if each.track != streams[0].index]):
            # AVI tells the time of sound by its bit rate, which headers often state wrongly.
            seconds = sum(each.duration * each.time_base for each in sound) or 1
            bits = 8 * sum(each.packet.size for each in sound)
            copies[sound[0].track].codec_context.bit_rate = round(bits / seconds)
        for packet, track, time_base, pts, dts, duration in packets:
            packet.stream = copies[track]
            packet.time_base, packet.pts, packet.dts, packet.duration = time_base, pts, dts, duration
            output.mux(packet)
    return buffer.getvalue()
