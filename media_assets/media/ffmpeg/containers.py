"""Opens audio and video files with FFmpeg, which may read the item's bytes and nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, BinaryIO

from media_assets.errors import MissingExtraError
from media_assets.formats import BY_MIME, decodable
from media_assets.media.decoding import Damaged, MediaStream, Unsupported, decoding
from media_assets.store.media.item import Item

if TYPE_CHECKING:
    from av import Packet
    from av.container import InputContainer
    from av.stream import Stream

_OPTIONS = {
    # Self-contained formats only. Playlists (hls, dash, concat, sdp) would make FFmpeg open what they name.
    "format_whitelist": ",".join({str(BY_MIME[mime].reader) for mime in decodable(("audio/", "video/"))}),
    "protocol_whitelist": "none",
    "fflags": "+genpts",
}
_EXACT_DURATION = ("flac", "matroska", "mov")  # the others estimate theirs


def available() -> bool:
    """Whether the `av` extra, which decodes audio and video, is installed."""
    return find_spec("av") is not None


def require_av(kind: str) -> None:
    if not available():
        raise MissingExtraError.needed_for(f"Decoding {kind}", "av")


@contextmanager
def opened(item: Item, kind: str) -> Iterator[tuple[InputContainer, MediaStream]]:
    require_av(kind)
    with decoding(item, kind) as source:
        if (format := BY_MIME.get(mime := source.mime())) and not format.reader:
            raise Unsupported(mime)
        with demuxer(source.stream) as container:
            yield container, source


def demuxer(stream: BinaryIO) -> InputContainer:
    import av

    stream.seek(0)
    # Before 19, PyAV refuses a file whose tags are not UTF-8. Since then it accepts them, and not this argument.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    container: InputContainer = av.open(stream, "r", container_options=_OPTIONS, **lenient)
    return container


def require_decoder(track: Stream) -> None:
    if track.codec_context is None:
        raise Unsupported(f"the codec of its {track.type} track")


def duration_s(container: InputContainer) -> float | None:
    return container.duration / 1e6 if container.duration else None


def packets(container: InputContainer, *streams: Stream) -> Iterator[Packet[Any]]:
    """The packets of `streams`. FFmpeg takes a file that is cut short for one that has ended; this does not."""
    reached = 0.0
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream in streams:
            yield packet
    stated = duration_s(container) or 0
    if container.format.name.startswith(_EXACT_DURATION) and reached < stated - max(1, stated / 100):
        raise Damaged(f"it ends before its stated {stated:.1f} s")


def decoded(track_packets: Iterable[Packet[Any]]) -> Iterator[tuple[Packet[Any], list[Any] | None]]:
    """Each packet with its frames, or with None if it is bad. Players, too, go on past a few of those."""
    from av import FFmpegError

    good, bad, last = 0, 0, None
    for packet in track_packets:
        try:
            frames = packet.decode()
        except MemoryError:
            raise
        except FFmpegError as error:
            # A broadcast starts anywhere, so nothing counts before the first frame.
            bad, last = bad + bool(good), error
            yield packet, None
        else:
            good += len(frames)
            yield packet, frames
    if last and not good:
        raise last
    if bad > max(1, good / 10):
        raise Damaged(f"{bad:,} of its {packet.stream.type} packets cannot be decoded")
