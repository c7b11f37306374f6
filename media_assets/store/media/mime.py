"""What kind of file some bytes are. The answer never depends on the machine's own mime tables."""

import codecs
import io
import re
from functools import cache
from typing import BinaryIO

import filetype

from media_assets import tiff_tags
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

_MOSAIC = 32803
_RAW_BY_MAKE = {
    b"NIKON": "image/x-nikon-nef",
    b"PENTAX": "image/x-pentax-pef",
    b"RICOH": "image/x-pentax-pef",
    b"SONY": "image/x-sony-arw",
    **dict.fromkeys((b"HASSELBLAD", b"SAMSUNG", b"SEIKO EPSON"), "image/x-dcraw"),
}


def sniff(head: bytes, path: str) -> str:
    """The mime type of a file that starts with `head`. The extension counts only where the bytes do not tell."""
    # Text comes first, because some signatures are ordinary letters: "BM", "MZ", "GIF", "ID3".
    if _is_text(head) and not _TEXT_FORMATS.match(head.removeprefix(codecs.BOM_UTF8).lstrip()):
        return _TEXT_TYPES.get(_suffix(path)) or _late_pdf(head) or "text/plain"
    if (mime := _signed(head)) == "image/tiff":
        return tiff_or_raw(io.BytesIO(head)) or _raw_by_name(path)
    if head.startswith(b"ID3"):  # any raw stream of sound may have such a tag
        length = sum((byte & 0x7F) << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=False))
        tagged = _signed(head[10 + length :]) or ""
        mime = tagged if tagged.startswith("audio/") else mime
    if head.startswith(b"PAR1"):
        return _PARQUET
    return mime or filetype.guess_mime(head) or _late_pdf(head) or UNKNOWN


def tiff_or_raw(stream: BinaryIO) -> str | None:
    """None if the tags are out of reach. An edited photo keeps its camera's make, but starts with a whole picture."""
    if (tags := next(tiff_tags.directories(stream), None)) is None:
        return None
    if tiff_tags.DNG_VERSION in tags:
        return "image/x-adobe-dng"
    is_preview = tiff_tags.SUB_DIRECTORIES in tags and (
        tags.get(tiff_tags.SUBFILE_TYPE) == 1 or tiff_tags.WIDTH not in tags
    )
    if not (is_preview or tags.get(tiff_tags.PHOTOMETRIC) == _MOSAIC):
        return "image/tiff"
    stream.seek(min(tags.get(tiff_tags.MAKE, 0), 2**32))
    make = stream.read(16).upper()
    return next((mime for name, mime in _RAW_BY_MAKE.items() if make.startswith(name)), "image/tiff")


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


def _raw_by_name(path: str) -> str:
    named = BY_MIME[CLAIMS.get(_suffix(path), "image/tiff")]
    return named.mime if named.reader == "raw" and not named.signature else "image/tiff"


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
