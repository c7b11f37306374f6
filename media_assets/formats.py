"""Every media format that is known. Types, decoders and messages all follow from this table."""

from typing import NamedTuple


class Format(NamedTuple):
    mime: str
    extensions: str
    """The usual one comes first."""
    reader: str | None
    """A module of `media.stills`, Pillow's plugin (capitalised), or FFmpeg's demuxers. None if nothing decodes it."""
    signature: bytes | None = None
    """A regular expression for the first bytes. The first row that matches wins."""


# Raise it when some bytes get another type, and list the types that they had: sources then read those files again.
REVISION = 1
FORMER_TYPES = (
    *("application/octet-stream", "text/plain", "audio/mpeg"),
    *("image/jpx", "image/tiff", "image/x-canon-cr2"),
)

_HEIF_BRANDS = rb"....ftyp(?:m[is]f1(?:....){1,6}?)?"
_MATROSKA = rb"\x1a\x45\xdf\xa3.{1,64}?\x42\x82.{1,8}?"

FORMATS = (
    Format("image/jpeg", ".jpg .jpeg .jpe .jfif", "jpeg", rb"\xff\xd8\xff"),
    Format("image/png", ".png .apng", "png", rb"\x89PNG"),
    Format("image/gif", ".gif", "Gif", rb"GIF8"),
    Format("image/webp", ".webp", "WebP", rb"RIFF....WEBP"),
    Format("image/bmp", ".bmp", "Bmp", rb"BM"),
    Format("image/avif", ".avif", "avif", _HEIF_BRANDS + rb"avi[fs]"),
    Format("image/heic", ".heic .heics .hif", "heif", _HEIF_BRANDS + rb"he[iv][cxms]"),
    Format("image/heif", ".heif .heifs", "heif", rb"....ftypm[is]f1"),
    Format("image/jxl", ".jxl", "jxl", rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n"),
    Format("image/jpx", ".jpx .jpf", "Jpeg2K", rb"\0\0\0\x0cjP  .{8}ftypjpx "),
    Format("image/jp2", ".jp2", "Jpeg2K", rb"\0\0\0\x0cjP  "),
    Format("image/j2c", ".j2c .j2k", "Jpeg2K", rb"\xff\x4f\xff\x51"),
    Format("image/vnd.adobe.photoshop", ".psd .psb", "psd", rb"8BPS"),
    Format("image/x-icon", ".ico", "Ico", rb"\0\0\x01\0(?!ftyp|free|moov|wide)"),
    Format("image/svg+xml", ".svg", "svg"),  # text, so its name tells
    Format("image/x-canon-cr2", ".cr2", "raw", rb"II\*\0....CR\x02"),
    Format("image/x-canon-cr3", ".cr3", "raw", rb"....ftypcrx "),
    Format("image/x-canon-crw", ".crw", "raw", rb"II....HEAPCCDR"),
    Format("image/x-fuji-raf", ".raf", "raw", rb"FUJIFILMCCD-RAW"),
    Format("image/x-minolta-mrw", ".mrw", "raw", rb"\0MRM"),
    Format("image/x-olympus-orf", ".orf", "raw", rb"IIR[OS]|MMOR"),
    Format("image/x-panasonic-rw2", ".rw2 .rwl", "raw", rb"IIU\0"),
    Format("image/x-phaseone-iiq", ".iiq", "raw", rb"II\*\0....IIII|MM\0\*....MMMM"),
    Format("image/tiff", ".tif .tiff", "tiff", rb"II[*+]\0|MM\0[*+]"),
    # These start as a TIFF does, and are told by its tags.
    Format("image/x-adobe-dng", ".dng", "raw"),
    Format("image/x-nikon-nef", ".nef .nrw", "raw"),
    Format("image/x-pentax-pef", ".pef", "raw"),
    Format("image/x-sony-arw", ".arw .sr2", "raw"),
    Format("image/x-dcraw", ".3fr .erf .srw", "raw"),
    Format("image/vnd.dwg", ".dwg", None, rb"AC10"),
    Format("image/vnd.ms-photo", ".jxr .wdp", None, rb"II\xbc"),
    Format("image/x-exr", ".exr", None, rb"v/1\x01"),
    Format("image/x-sigma-x3f", ".x3f", None, rb"FOVb"),
    Format("image/x-xcf", ".xcf", None, rb"gimp xcf "),
    Format("application/pdf", ".pdf", "pdf", rb"(?:\xef\xbb\xbf)?\s*%PDF"),
    Format("audio/mp4", ".m4a .m4b", "mov", rb"....ftypM4[ABP] "),
    Format("video/3gpp", ".3gp .3g2", "mov", rb"....ftyp3g"),
    Format("video/quicktime", ".mov", "mov", rb"....ftypqt  |....(?:moov|mdat|wide|free|skip|pnot)"),
    Format("video/mp4", ".mp4 .m4v", "mov", rb"....ftyp"),
    Format("video/webm", ".webm", "matroska", _MATROSKA + rb"webm"),
    Format("video/x-matroska", ".mkv .mka", "matroska", _MATROSKA + rb"matroska"),
    Format("video/x-msvideo", ".avi", "avi", rb"RIFF....AVI "),
    Format("video/x-ms-wmv", ".wmv .wma .asf", "asf", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),
    Format("video/x-flv", ".flv", "flv", rb"FLV\x01"),
    Format("video/mpeg", ".mpg .mpeg .vob", "mpeg,mpegvideo", rb"\0\0\x01[\xb0-\xbf]"),
    Format("video/ogg", ".ogv", "ogg", rb"OggS.{24,400}?\x80theora"),
    Format("video/mp2t", ".ts .mts .m2ts", "mpegts", rb"(?:G.{187}){4}|(?:....G.{187}){4}"),
    Format("video/x-mxf", ".mxf", "mxf", rb"\x06\x0e\x2b\x34\x02\x05\x01\x01"),
    Format("video/vnd.rn-realvideo", ".rm .rmvb", None, rb"\.RMF"),
    Format("audio/ogg", ".ogg .oga .opus", "ogg", rb"OggS"),
    Format("audio/wav", ".wav", "wav", rb"(?:RIFF|RF64)....WAVE"),
    Format("audio/aiff", ".aiff .aif .aifc", "aiff", rb"FORM....AIF[FC]"),
    Format("audio/flac", ".flac", "flac", rb"fLaC"),
    Format("audio/aac", ".aac", "aac", rb"\xff[\xf0\xf1\xf8\xf9]"),
    Format("audio/mpeg", ".mp3 .mp2", "mp3", rb"ID3|\xff[\xe2\xe3]|\0*+\xff[\xf2-\xf5\xfa-\xfd]"),
    Format("audio/ac3", ".ac3 .eac3", "ac3,eac3", rb"\x0b\x77"),
    Format("audio/amr", ".amr", "amr", rb"#!AMR\n"),
    Format("audio/amr-wb", ".awb", "amr", rb"#!AMR-WB\n"),
    Format("audio/x-ape", ".ape", "ape", rb"MAC .\x0f"),
    Format("audio/x-caf", ".caf", "caf", rb"caff\0\x01"),
    Format("audio/x-wavpack", ".wv", "wv", rb"wvpk"),
    Format("audio/midi", ".midi .mid", None, rb"MThd"),
)
BY_MIME = {format.mime: format for format in FORMATS}

# The type that a name claims. TypeScript shares two extensions with MPEG-TS, so those claim nothing.
CLAIMS = {
    extension: format.mime
    for format in FORMATS
    for extension in format.extensions.split()
    if extension not in (".ts", ".mts")
}


def known(prefix: str | tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(mime for mime in BY_MIME if mime.startswith(prefix)))


def decodable(prefix: str | tuple[str, ...]) -> tuple[str, ...]:
    return tuple(mime for mime in known(prefix) if BY_MIME[mime].reader)
