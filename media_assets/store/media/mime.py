"""What kind of file some bytes are. The answer never depends on the machine's own mime tables."""

import codecs
import re
import struct
from functools import cache

import filetype

from media_assets.formats import BY_MIME, CLAIMS, FORMATS

HEAD_BYTES = 8192
UNKNOWN = "application/octet-stream"

# The first extension of a type is its usual one.
_TEXT_EXTENSIONS = {
    "application/geo+json": (".geojson",),
    "application/json": (".json",),
    "application/toml": (".toml",),
    "application/x-ndjson": (".jsonl", ".ndjson"),
    "application/x-subrip": (".srt",),
    "application/xml": (".xml", ".xmp", ".gpx"),
    "application/yaml": (".yaml", ".yml"),
    "image/svg+xml": (".svg",),
    "message/rfc822": (".eml",),
    "text/calendar": (".ics",),
    "text/css": (".css",),
    "text/csv": (".csv",),
    "text/html": (".html", ".htm"),
    "text/javascript": (".js", ".mjs"),
    "text/markdown": (".md", ".markdown"),
    "text/plain": (".txt",),
    "text/tab-separated-values": (".tsv",),
    "text/vtt": (".vtt",),
    "text/x-python": (".py",),
}
_TEXT_TYPES = {suffix: mime for mime, suffixes in _TEXT_EXTENSIONS.items() for suffix in suffixes}
_TEXT_BYTES = b"\a\b\t\n\v\f\r\x1a\x1b" + bytes(range(0x20, 0xFF))  # any ASCII-based encoding
_TEXT_FORMATS = re.compile(rb"%PDF-\d|%!PS|\{\\rtf")

# A PDF may follow a mail header or a printer's commands. Its first object tells it from a text about PDF.
_LATE_PDF = re.compile(rb"%PDF-\d\.\d(?:[^\r\n]*+\s++%)*[^\r\n]*+\s++\d+ \d+ obj")

_SIGNED = [format for format in FORMATS if format.signature]
_SIGNATURE = re.compile(b"|".join(b"(%s)" % format.signature for format in _SIGNED), re.DOTALL)
_PARQUET = "application/vnd.apache.parquet"

_SUBFILE_TYPE, _PHOTOMETRIC, _MAKE, _SUB_DIRECTORIES, _DNG_VERSION = 254, 262, 271, 330, 50706  # TIFF tags
_MOSAIC = 32803
_RAW_BY_MAKE = {
    b"NIKON": "image/x-nikon-nef",
    b"PENTAX": "image/x-pentax-pef",
    b"RICOH": "image/x-pentax-pef",
    b"SONY": "image/x-sony-arw",
    **dict.fromkeys((b"HASSELBLAD", b"PHASE ONE", b"SAMSUNG", b"SEIKO EPSON"), "image/x-dcraw"),
}


def sniff(head: bytes, path: str) -> str:
    """The mime type of a file that starts with `head`. The extension counts only where the bytes do not tell."""
    # Text comes first, because some signatures are ordinary letters: "BM", "MZ", "GIF", "ID3".
    if _is_text(head) and not _TEXT_FORMATS.match(head.removeprefix(codecs.BOM_UTF8).lstrip()):
        return _TEXT_TYPES.get(_suffix(path)) or _late_pdf(head) or "text/plain"
    if (mime := _signed(head)) == "image/tiff":
        return _tiff_or_raw(head, path)
    if head.startswith(b"ID3"):  # any raw stream of sound may have such a tag
        length = sum((byte & 0x7F) << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=False))
        tagged = _signed(head[10 + length :]) or ""
        mime = tagged if tagged.startswith("audio/") else mime
    if head.startswith(b"PAR1"):
        return _PARQUET
    return mime or filetype.guess_mime(head) or _late_pdf(head) or UNKNOWN


def extension(mime: str) -> str:
    """The usual extension of a mime type, with its dot; empty if it has none."""
    return _extensions().get(mime, "")


def _suffix(path: str) -> str:
    return path[path.rfind(".") :].lower()


def _signed(head: bytes) -> str | None:
    found = _SIGNATURE.match(head)
    return _SIGNED[found.lastindex - 1].mime if found and found.lastindex else None


def _late_pdf(head: bytes) -> str | None:
    start = head.find(b"%PDF-", 0, 1029)  # as far as PDF readers look
    return "application/pdf" if start > 0 and _LATE_PDF.match(head, start) else None


def _tiff_or_raw(head: bytes, path: str) -> str:
    """An edited photo keeps its camera's make. But only a raw file starts with a mosaic, or with a mere preview."""
    if b"+" in head[2:4]:  # no camera writes BigTIFF
        return "image/tiff"
    order = "<" if head.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(order + "I", head, 4)
        (count,) = struct.unpack_from(order + "H", head, start)
        entries = [struct.unpack_from(order + "HHI4s", head, start + 2 + 12 * number) for number in range(count)]
    except struct.error:  # the tags lie further in
        named = BY_MIME[CLAIMS.get(_suffix(path), "image/tiff")]
        return named.mime if named.reader == "raw" and not named.signature else "image/tiff"
    tags = {tag: struct.unpack_from(order + ("H" if kind == 3 else "I"), value)[0] for tag, kind, _, value in entries}
    if _DNG_VERSION in tags:
        return "image/x-adobe-dng"
    make = head[tags.get(_MAKE, 0) :][:16].upper()
    is_preview = _SUB_DIRECTORIES in tags and tags.get(_SUBFILE_TYPE, 1) == 1
    is_raw = is_preview or tags.get(_PHOTOMETRIC) == _MOSAIC
    return next((mime for name, mime in _RAW_BY_MAKE.items() if is_raw and make.startswith(name)), "image/tiff")


def _is_text(head: bytes) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    # Nearly every binary file gives itself away at once, which spares the scan of the rest.
    return not head[:32].translate(None, _TEXT_BYTES) and not head[:1024].translate(None, _TEXT_BYTES)


@cache
def _extensions() -> dict[str, str]:
    return (
        {kind.mime: f".{kind.extension}" for kind in filetype.types if kind.mime != UNKNOWN}
        | {format.mime: format.extensions.split()[0] for format in FORMATS}
        | {_PARQUET: ".parquet"}
        | {mime: suffixes[0] for mime, suffixes in _TEXT_EXTENSIONS.items()}
    )
