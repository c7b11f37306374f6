"""Opens audio and video files with FFmpeg, which may read the item's bytes and nothing else."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from media_assets.errors import MissingExtraError
from media_assets.media.decoding import Damaged, Refusal, Source, decoding
from media_assets.store.media.item import Item

if TYPE_CHECKING:
    from av import Packet
    from av.container import InputContainer
    from av.stream import Stream

_OPTIONS = {
    # Self-contained formats only. Playlists (hls, dash, concat, sdp) would make FFmpeg open what they name.
    "format_whitelist": "aac,aiff,amr,asf,avi,flac,flv,matroska,mov,mp3,mpeg,mpegts,mpegvideo,ogg,wav",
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
def opened(item: Item, kind: str) -> Iterator[tuple[InputContainer, Source]]:
    require_av(kind)
    with decoding(item, kind) as source:
        import av

        # Before 19, PyAV refuses a file whose tags are not UTF-8. Since then it accepts them, and not this argument.
        lenient: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
        with av.open(source.stream, "r", container_options=_OPTIONS, **lenient) as container:
            yield container, source


def require_decoder(track: Stream) -> None:
    if track.codec_context is None:
        raise Refusal(f"FFmpeg has no decoder for its {track.type} track. Convert the file, or exclude it.")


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
