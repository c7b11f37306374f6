"""What kind of file some bytes are."""

import mimetypes
import posixpath

import filetype

HEAD_BYTES = 8192


def sniff(head: bytes, path: str) -> str:
    """The mime type of a file that starts with `head`. The extension counts only where the bytes do not tell."""
    return filetype.guess_mime(head) or mimetypes.guess_type(posixpath.basename(path))[0] or "application/octet-stream"


def extension(mime: str) -> str:
    """The usual extension of a mime type, with its dot; empty if it has none."""
    return mimetypes.guess_extension(mime) or ""
