"""Video and sound that a browser cannot play, in short parts that it can. This runs in a worker."""

from __future__ import annotations

import io
from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING

from media_assets.media.ffmpeg import containers
from media_assets.store.media.item import Item

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer, OutputContainer

# The page's player has the same length and codecs.
PART_S = 5
_FRAME_RATE, _SAMPLE_RATE, _SIZE = 25, 48_000, 960


def part(item: Item, kind: str, number: int) -> bytes:
    """A fragmented MP4 whose time starts at 0. Past the end, nothing."""
    containers.require_av(kind)
    import av

    from media_assets.media.ffmpeg.track import video_stream

    buffer, options = io.BytesIO(), {"movflags": "empty_moov+default_base_moof+frag_keyframe"}
    with containers.opened(item, kind) as (source, _), av.open(buffer, "w", "mp4", container_options=options) as out:
        sound = out.add_stream("aac", _SAMPLE_RATE, layout="stereo") if source.streams.audio else None
        has_frames = bool(video_stream(source)) and _add_pictures(source, out, number * PART_S)
        for frame in _sound(source, number * PART_S) if sound else ():
            assert sound
            out.mux(sound.encode(frame))
            has_frames = True
        if sound and has_frames:
            out.mux(sound.encode())
    return buffer.getvalue() if has_frames else b""


def _add_pictures(source: InputContainer, out: OutputContainer, start_s: int) -> bool:
    from av import VideoFrame

    from media_assets.media.ffmpeg.track import VideoTrack
    from media_assets.media.pictures import fit

    track, has_frames = VideoTrack(source), False
    stream = out.add_stream("libx264", _FRAME_RATE, options={"preset": "ultrafast", "tune": "zerolatency"})
    stream.width, stream.height = (side + side % 2 for side in fit(track.size, _SIZE))
    times = (start_s + number / _FRAME_RATE for number in range(PART_S * _FRAME_RATE))
    for number, (_, shown) in enumerate(track.frames_at(times)):
        frame = VideoFrame.from_image(track.picture(shown, _SIZE))  # type: ignore[no-untyped-call]
        frame.pts, frame.time_base, has_frames = number, Fraction(1, _FRAME_RATE), True
        out.mux(stream.encode(frame))
    return has_frames


def _sound(source: InputContainer, start_s: int) -> Iterator[AudioFrame]:
    from av import AudioResampler

    origin, written = (source.start_time or 0) / 1e6, 0
    source.seek(max(0, int((origin + start_s - 1) * 1e6)))
    resampler = AudioResampler("fltp", "stereo", _SAMPLE_RATE)
    for _, frames in containers.decoded(source.demux(source.streams.audio[0])):
        for frame in frames or ():
            if (time_s := (frame.time or 0) - origin - start_s) >= PART_S:
                return
            for each in resampler.resample(frame) if time_s + frame.samples / frame.sample_rate > 0 else ():
                each.pts, each.time_base, written = written, Fraction(1, _SAMPLE_RATE), written + each.samples
                yield each
