"""Sound, from audio and video files alike. Needs the `av` extra."""

from __future__ import annotations

import io
import wave
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from media_assets import formats
from media_assets.media.decoding import Damaged, Refusal, require_positive
from media_assets.media.ffmpeg import containers
from media_assets.media.ffmpeg.containers import available as available
from media_assets.store.media.item import Item

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream
    from av.container import InputContainer

Samples = NDArray[np.float32]

MIME_TYPES = formats.decodable("audio/")

# When results change, raise a number here: those items then run again. See `images.REVISIONS`.
REVISIONS = {"audio/midi": 1} if available() else dict.fromkeys(formats.known(("audio/", "video/")), -1)

_LONGEST_PACKET_S = 2


class AudioInfo(NamedTuple):
    """`duration_s` is None where the file states none."""

    duration_s: float | None
    sample_rate: int
    channels: int
    codec: str


class AudioClip(NamedTuple):
    """A stretch of sound. `samples` is shaped as `load` shapes it."""

    start_s: float
    samples: Samples
    sample_rate: int

    @property
    def duration_s(self) -> float:
        return int(self.samples.shape[-1]) / self.sample_rate

    def wav(self) -> bytes:
        """The clip as a 16-bit WAV file."""
        channels = np.atleast_2d(self.samples)
        buffer = io.BytesIO()
        with wave.open(buffer, "wb") as file:
            file.setparams((len(channels), 2, self.sample_rate, 0, "NONE", ""))
            file.writeframes((channels.T * 32768).round().clip(-32768, 32767).astype(np.int16).tobytes())
        return buffer.getvalue()


def probe(item: Item) -> AudioInfo:
    """What the header says of the first audio track."""
    with containers.opened(item, "audio") as (container, _):
        sound = _track(container).codec_context
        return AudioInfo(
            containers.duration_s(container), sound.sample_rate, sound.channels, sound.codec.canonical_name
        )


def load(item: Item, sample_rate: int = 16_000, *, mono: bool = True) -> Samples:
    """The whole sound, with full scale at 1.0: shaped (samples,), or (channels, samples) when not `mono`."""
    require_positive(sample_rate=sample_rate)
    return np.concatenate(list(_resampled(item, sample_rate, mono)), axis=-1)


def clips(item: Item, seconds: float = 30, *, sample_rate: int = 16_000, mono: bool = True) -> Iterator[AudioClip]:
    """The sound in consecutive clips of `seconds`, of which the last may be shorter. One is in memory at a time."""
    require_positive(seconds=seconds, sample_rate=sample_rate)
    containers.require_av("audio")
    length = max(1, round(seconds * sample_rate))
    pieces = _regrouped(_resampled(item, sample_rate, mono), length)
    return (AudioClip(number * length / sample_rate, samples, sample_rate) for number, samples in enumerate(pieces))


def _track(container: InputContainer) -> AudioStream:
    if not container.streams.audio:
        raise Refusal("it has no audio track. Leave it out, or ask ma.video.probe(item).has_audio first.")
    track = container.streams.audio[0]
    containers.require_decoder(track)
    if not track.codec_context.sample_rate:
        raise Damaged("its audio track has no sample rate")
    return track


def _resampled(item: Item, sample_rate: int, mono: bool) -> Iterator[Samples]:
    with containers.opened(item, "audio") as (container, source):
        from av import AudioResampler

        track, empty = _track(container), True
        layout = "mono" if mono else track.codec_context.layout
        # Joined recordings change format midway, and a resampler takes one format only.
        for _, frames in groupby(_frames(container, track), lambda f: (f.format.name, f.layout.name, f.sample_rate)):
            # Without the option, a mix of channels is louder than any of them.
            resampler = AudioResampler("fltp", layout, sample_rate, options={"rematrix_maxval": "1"})
            for frame in chain.from_iterable(map(resampler.resample, chain(frames, [None]))):
                samples, empty = cast("Samples", frame.to_ndarray()), False
                yield source.checked(samples[0] if mono else samples)
        if empty:
            raise Refusal("its audio track is empty. Replace the file, or exclude it.")


def _frames(container: InputContainer, track: AudioStream) -> Iterator[AudioFrame]:
    """Silence stands for a bad packet, so that what follows keeps its time."""
    from av import AudioFrame

    lost_s = 0.0
    for packet, frames in containers.decoded(containers.packets(container, track)):
        # In an MP3, such a packet is usually a tag or padding between sound frames.
        if frames is None and container.format.name != "mp3":
            lost_s += min(_LONGEST_PACKET_S, float((packet.duration or 0) * packet.time_base))
        for frame in frames or ():
            if samples := round(lost_s * frame.sample_rate):
                silence = AudioFrame("flt", frame.layout.name, samples)
                silence.planes[0].update(bytes(silence.planes[0].buffer_size))
                silence.sample_rate, lost_s = frame.sample_rate, 0.0
                yield silence
            yield frame


def _regrouped(pieces: Iterable[Samples], length: int) -> Iterator[Samples]:
    held: list[Samples] = []
    count = 0
    for piece in pieces:
        held.append(piece)
        count += piece.shape[-1]
        if count >= length:
            *whole, rest = np.split(np.concatenate(held, axis=-1), range(length, count + 1, length), axis=-1)
            yield from whole
            held, count = [rest], rest.shape[-1]
    if count:
        yield np.concatenate(held, axis=-1)
