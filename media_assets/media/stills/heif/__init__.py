"""HEIC photos and sequences, through FFmpeg."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, BinaryIO, cast

from PIL import Image

from media_assets.media import pictures
from media_assets.media.colour.signal import Signal
from media_assets.media.decoding import Damaged, Unsupported
from media_assets.media.ffmpeg import containers
from media_assets.media.ffmpeg.track import VideoTrack, to_picture
from media_assets.media.stills import dates
from media_assets.media.stills.boxes import Fields
from media_assets.media.stills.heif.items import HeifFile, HeifItem
from media_assets.media.stills.still import Pixels, Still

if TYPE_CHECKING:
    from av import VideoCodecContext, VideoFrame

# FFmpeg's decoder, and the property that configures it.
_CODECS = {b"hvc1": ("hevc", b"hvcC"), b"avc1": ("h264", b"avcC"), b"av01": ("libdav1d", b"av1C")}
_ALPHA = (b"urn:mpeg:hevc:2015:auxid:1", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha")
_TURNS = {1: Image.Transpose.ROTATE_90, 2: Image.Transpose.ROTATE_180, 3: Image.Transpose.ROTATE_270}
_MIRRORS = (Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.FLIP_LEFT_RIGHT)
_SHRINK_MARGIN = 3  # tiles are shrunk apart only so far that their seams cannot show


class _Photo(Still):
    """It comes out upright. Its boxes say how, and its EXIF only repeats that."""

    def __init__(self, file: HeifFile) -> None:
        self._file, self._item = file, file.items[file.primary]
        self.size = self._item.size()
        pictures.check_pixels(*self.size)
        for name, data in self._item.properties:
            if name == b"clap":
                left, top, right, bottom = _crop(self.size, data)
                self.size = right - left, bottom - top
            elif name == b"irot" and Fields(data).number(1) & 1:
                self.size = self.size[::-1]

    def frames(self) -> int:
        """Tiles, thumbnails and depth maps are no frames."""
        items = self._file.items
        parts = {number for item in items.values() for number in item.references.get(b"dimg", ())}
        others = (items[number] for number in items.keys() - parts - {self._file.primary})
        return 1 + sum(
            item.kind in (b"grid", *_CODECS) and not item.references.keys() & {b"thmb", b"auxl"} for item in others
        )

    def taken_at(self) -> datetime | None:
        described = {item.kind: self._file.data(item) for item in self._file.attached(b"cdsc")}
        exif = described.get(b"Exif", b"")
        return dates.taken_at(exif[4 + int.from_bytes(exif[:4]) :], described.get(b"mime"))

    def pixels(self, max_size: int | None) -> Pixels:
        image, in_stream = self._upright(self._item, max_size)
        for mask in self._file.attached(b"auxl"):
            if mask.property(b"auxC")[4:].startswith(_ALPHA):
                image.putalpha(self._upright(mask, max_size)[0].getchannel("G").resize(image.size))
                if self._item.references.get(b"prem"):
                    image = Image.frombytes("RGBA", image.size, image.tobytes(), "raw", "RGBa")
        stating = [self._item, *map(self._file.items.__getitem__, self._item.references.get(b"dimg", ())[:1])]
        profiles = (item.property(b"colr", (b"prof", b"rICC"))[4:] or item.signal() for item in stating)
        return Pixels(image, next(filter(None, profiles), in_stream))

    def _upright(self, item: HeifItem, max_size: int | None) -> tuple[Image.Image, Signal]:
        is_cropped = bool(item.property(b"clap"))
        image, signal = self._joined(item, None if is_cropped else max_size)
        for name, data in item.properties:
            if name == b"clap":
                left, top, right, bottom = _crop(image.size, data)
                image = _part(image, left, top, (right - left, bottom - top))
            elif name == b"irot" and (quarters := Fields(data).number(1) & 3):
                image = image.transpose(_TURNS[quarters])
            elif name == b"imir":
                image = image.transpose(_MIRRORS[Fields(data).number(1) & 1])
        return image, signal

    def _joined(self, item: HeifItem, max_size: int | None) -> tuple[Image.Image, Signal]:
        (width, height), tiles, rows, columns = item.size(), [item], 1, 1
        if item.kind == b"grid":
            layout = Fields(self._file.data(item)[2:])
            rows, columns = layout.number(1) + 1, layout.number(1) + 1
            tiles = [self._file.items[number] for number in item.references.get(b"dimg", ())]
            if len(tiles) != rows * columns or not all(tile.kind for tile in tiles):
                raise Damaged("Missing grid images")
        across, down = tiles[0].size()
        if not (across * (columns - 1) < width <= across * columns and down * (rows - 1) < height <= down * rows):
            raise Damaged("its tiles do not add up to its size")
        pictures.check_pixels(across, down)
        pictures.check_pixels(width, height)
        shrink, most = 1, max(width, height) / (_SHRINK_MARGIN * max_size) if max_size else 1
        while 2 * shrink <= most and across % (2 * shrink) == down % (2 * shrink) == 0:
            shrink *= 2
        image = Image.new("RGB", (max(1, round(width / shrink)), max(1, round(height / shrink))))
        for number, frame in enumerate(self._decoded(tiles, item)):
            if frame.width < across or frame.height < down:
                raise Damaged("a tile is smaller than stated")
            tile = to_picture(frame, (frame.width // shrink, frame.height // shrink))
            image.paste(tile, (number % columns * across // shrink, number // columns * down // shrink))
        return image, Signal(frame.color_primaries, frame.color_trc)

    def _decoded(self, tiles: list[HeifItem], whole: HeifItem) -> Iterator[VideoFrame]:
        import av

        decoder, configured = None, None
        for tile in tiles:
            if tile.kind not in _CODECS:
                raise Unsupported(f"a HEIF picture of the kind {tile.kind.decode(errors='replace')!r}")
            name, setting = _CODECS[tile.kind]
            if decoder is None or configured != tile.property(setting):
                decoder, configured = (
                    cast("VideoCodecContext", av.CodecContext.create(name, "r")),
                    tile.property(setting),
                )
                width, height = tile.size()
                decoder.extradata, decoder.thread_count = configured, 1
                # Its own header may state another size. Without "explode", FFmpeg paints over damage.
                decoder.options = {"max_pixels": str((width + 128) * (height + 128)), "err_detect": "explode"}
            try:
                frames = decoder.decode(av.Packet(self._file.data(tile))) + decoder.decode(None)
            except av.error.MemoryError as error:  # which is how it says that `max_pixels` was passed
                raise Damaged("a tile is larger than stated") from error
            decoder.flush_buffers()
            if not frames:
                raise Damaged("a tile has no picture")
            if len(stated := whole.property(b"colr", b"nclx") or tile.property(b"colr", b"nclx")) > 10:
                frames[0].colorspace, frames[0].color_range = stated[9], 1 + (stated[10] >> 7)
            yield frames[0]


class _Sequence(Still):
    def __init__(self, stream: BinaryIO) -> None:
        self._track = VideoTrack(containers.demuxer(stream))
        self.size = self._track.size

    def frames(self) -> int:
        return self._track.stream.frames or 1

    def pixels(self, max_size: int | None) -> Pixels:
        return Pixels(self._track.picture(self._track.first, max_size))


def open_still(stream: BinaryIO, mime: str) -> Still:
    file = HeifFile(stream)
    return _Photo(file) if file.primary else _Sequence(stream)


def _crop(size: tuple[int, int], data: bytes) -> tuple[int, int, int, int]:
    """The clean aperture: a size, and how far its centre is from the picture's, each as a fraction."""
    fields = Fields(data)
    width, height, across, down = (fields.number(4, signed=True) / (fields.number(4) or 1) for _ in range(4))
    left, top = max(0, int((size[0] - width) / 2 + across)), max(0, int((size[1] - height) / 2 + down))
    right, bottom = min(size[0], left + round(width)), min(size[1], top + round(height))
    if right <= left or bottom <= top:
        raise Damaged("it is cropped to nothing")
    return left, top, right, bottom


def _part(image: Image.Image, left: int, top: int, size: tuple[int, int]) -> Image.Image:
    """`Image.crop` would apply Pillow's own limit on pixels."""
    part = Image.new(image.mode, size)
    part.paste(image, (-left, -top))
    return part
