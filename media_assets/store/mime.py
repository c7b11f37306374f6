"""What kind of file some bytes are. The answer never depends on the machine's own mime tables."""

import codecs
import re
from functools import cache

import filetype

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

# What `filetype` misses or gets wrong, as (signature, mime type, extension). The first match wins.
_SIGNATURES = (
    (rb"\xff\xd8\xff", "image/jpeg", ".jpg"),  # here for speed alone
    (rb"\x89PNG", "image/png", ".png"),  # animated or not
    (rb"II\+\0|MM\0\+", "image/tiff", ".tif"),  # BigTIFF
    (rb"....ftyp(?:m[is]f1(?:....){1,6}?)?avi[fs]", "image/avif", ".avif"),
    (rb"....ftyp(?:m[is]f1(?:....){1,6}?)?he[iv][cxms]", "image/heic", ".heic"),
    (rb"....ftypm[is]f1", "image/heif", ".heif"),
    (rb"....ftypcrx ", "image/x-canon-cr3", ".cr3"),
    (rb"....ftypM4[ABP] ", "audio/mp4", ".m4a"),
    (rb"....ftyp3g", "video/3gpp", ".3gp"),
    (rb"....ftypqt  |....(?:moov|mdat|wide)", "video/quicktime", ".mov"),
    (rb"....ftyp", "video/mp4", ".mp4"),
    (rb"OggS.{24,400}?\x80theora", "video/ogg", ".ogv"),
    (rb"(?!GIF)(?:G.{187}){4}|(?:....G.{187}){4}", "video/mp2t", ".ts"),
    (rb"(?:RIFF|RF64)....WAVE", "audio/wav", ".wav"),
    (rb"FORM....AIF[FC]", "audio/aiff", ".aiff"),
    (rb"fLaC", "audio/flac", ".flac"),
    (rb"\xff[\xe2\xe3\xfa\xfc\xfd]", "audio/mpeg", ".mp3"),
    (rb"PAR1", "application/vnd.apache.parquet", ".parquet"),
    (rb"(?:\xef\xbb\xbf)?\s*%PDF-\d", "application/pdf", ".pdf"),
)
_SIGNATURE = re.compile(b"|".join(b"(%s)" % signature for signature, _, _ in _SIGNATURES), re.DOTALL)


def sniff(head: bytes, path: str) -> str:
    """The mime type of a file that starts with `head`. The extension counts only where the bytes do not tell."""
    # Text comes first, because some signatures are ordinary letters: "BM", "MZ", "GIF", "ID3".
    if _is_text(head) and not _TEXT_FORMATS.match(head.removeprefix(codecs.BOM_UTF8).lstrip()):
        return _TEXT_TYPES.get(path[path.rfind(".") :].lower(), "text/plain")
    if (found := _SIGNATURE.match(head)) and found.lastindex:
        return _SIGNATURES[found.lastindex - 1][1]
    return filetype.guess_mime(head) or UNKNOWN


def extension(mime: str) -> str:
    """The usual extension of a mime type, with its dot; empty if it has none."""
    return _extensions().get(mime, "")


def _is_text(head: bytes) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    # Nearly every binary file gives itself away at once, which spares the scan of the rest.
    return not head[:32].translate(None, _TEXT_BYTES) and not head[:1024].translate(None, _TEXT_BYTES)


@cache
def _extensions() -> dict[str, str]:
    return (
        {kind.mime: f".{kind.extension}" for kind in filetype.types if kind.mime != UNKNOWN}
        | {mime: suffix for _, mime, suffix in _SIGNATURES}
        | {mime: suffixes[0] for mime, suffixes in _TEXT_EXTENSIONS.items()}
    )
