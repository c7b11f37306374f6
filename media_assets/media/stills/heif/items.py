"""The items of a HEIF or AVIF file (ISO/IEC 23008-12). PyAV shows their tiles, but not how they fit together."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import BinaryIO

from media_assets.media.colour.signal import Signal
from media_assets.media.decoding import Damaged
from media_assets.media.stills.boxes import Fields, Span, boxes


@dataclass
class HeifItem:
    kind: bytes = b""
    spans: list[Span] = field(default_factory=list)
    properties: list[tuple[bytes, bytes]] = field(default_factory=list)
    references: dict[bytes, list[int]] = field(default_factory=dict)
    is_inline: bool = False

    def property(self, name: bytes, prefix: bytes | tuple[bytes, ...] = b"") -> bytes:
        return next((data for each, data in self.properties if each == name and data.startswith(prefix)), b"")

    def size(self) -> tuple[int, int]:
        stated = Fields(self.property(b"ispe")[4:])
        if not all(size := (stated.number(4), stated.number(4))):
            raise Damaged("a picture has no size")
        return size

    def signal(self) -> Signal | None:
        stated = self.property(b"colr", b"nclx")
        return Signal(stated[5], stated[7]) if len(stated) > 10 else None


class HeifFile:
    """A file that holds only a sequence has no `primary` item."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.primary, self._inline = stream, 0, Fields()
        self.items = defaultdict[int, HeifItem](HeifItem)
        meta = next((span.read(stream) for name, span in boxes(stream) if name == b"meta"), b"")
        for name, box in Fields(meta[4:]).children():
            if name == b"idat":
                self._inline = box
            elif name == b"iprp":
                self._read_properties(box.children())
            elif name == b"iloc":
                self._read_locations(box)
            elif name in (b"pitm", b"iinf", b"iref"):
                self._read_list(name, box)

    def data(self, item: HeifItem) -> bytes:
        stream = self._inline if item.is_inline else self._stream
        end = stream.seek(0, 2)
        spans = [Span(start, length or max(0, end - start)) for start, length in item.spans]
        if sum(span.length for span in spans) > end:
            raise Damaged("an item is longer than the file")
        return b"".join(span.read(stream) for span in spans)

    def attached(self, reference: bytes) -> list[HeifItem]:
        """The items that refer to the primary one in that way."""
        return [item for item in self.items.values() if self.primary in item.references.get(reference, ())]

    def _read_list(self, name: bytes, box: Fields) -> None:
        id_bytes = 4 if box.number(4) >> 24 else 2
        if name == b"pitm":
            self.primary = box.number(id_bytes)
        elif name == b"iref":
            for reference, entry in box.children():
                item = self.items[entry.number(id_bytes)]
                item.references[reference] = [entry.number(id_bytes) for _ in range(entry.number(2))]
        else:
            box.number(id_bytes)
            for _, entry in box.children():
                item = self.items[entry.number(4 if entry.number(4) >> 24 > 2 else 2)]
                item.kind = entry.read(6)[2:]

    def _read_locations(self, box: Fields) -> None:
        version = box.number(4) >> 24
        offset_bytes, length_bytes, base_bytes, index_bytes = (*divmod(box.number(1), 16), *divmod(box.number(1), 16))
        id_bytes = 4 if version > 1 else 2
        for _ in range(box.number(id_bytes)):
            item = self.items[box.number(id_bytes)]
            item.is_inline = bool(version and box.number(2) & 15)
            box.number(2)  # another file, which is never read
            base, count = box.number(base_bytes), box.number(2)
            for _ in range(count if offset_bytes or length_bytes else 1):
                box.number(index_bytes if version else 0)
                item.spans.append(Span(base + box.number(offset_bytes), box.number(length_bytes)))

    def _read_properties(self, children: list[tuple[bytes, Fields]]) -> None:
        listed = [(name, each.read()) for kind, box in children if kind == b"ipco" for name, each in box.children()]
        for box in (box for name, box in children if name == b"ipma"):
            version, flags = box.number(1), box.number(3)
            for _ in range(box.number(4)):
                item = self.items[box.number(4 if version else 2)]
                numbers = [box.number(2) & 0x7FFF if flags & 1 else box.number(1) & 0x7F for _ in range(box.number(1))]
                item.properties += [listed[number - 1] for number in numbers if 0 < number <= len(listed)]
