"""The forms in which users hand over bytes."""

import io
import os
from typing import BinaryIO

from media_assets.errors import InvalidInputError
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.blobs.writer import BlobWriter
from media_assets.store.media import metadata
from media_assets.store.media.item import Blob, Item
from media_assets.store.media.mime import HEAD_BYTES, sniff

Content = bytes | bytearray | memoryview | BinaryIO | os.PathLike[str] | Item


def store_content(content: Content, path: str, writer: BlobWriter) -> tuple[str, str, Blob]:
    """The mime type, metadata and blob of `content`. Bytes that the store already holds get a blob with no place."""
    if isinstance(content, bytes | bytearray | memoryview):
        data = bytes(content)
        return sniff(data[:HEAD_BYTES], path), metadata.EMPTY, writer.add(data)
    if isinstance(content, Item):
        blob, opener = content._blob, content._opener
        if blob.url is None and isinstance(opener, BlobReader) and opener.storage.root == writer.storage.root:
            blob = Blob(blob.sha256, blob.size)
        else:
            with content.open() as stream:
                blob, _ = writer.add_stream(stream, blob.size)
        content._seen.add("metadata")
        return content.mime, content._metadata, blob
    if isinstance(content, os.PathLike):
        try:
            with open(content, "rb") as file:
                return store_content(file, path, writer)
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise InvalidInputError(f"{path!r} cannot be stored: {error}. Pass a file that can be read.") from error
    if not hasattr(content, "read") or isinstance(content, io.TextIOBase):
        raise InvalidInputError(
            f"{path!r} cannot be stored from a {type(content).__name__}. "
            "Pass bytes, a binary stream, a pathlib.Path or an Item."
        )
    blob, head = writer.add_stream(content)
    return sniff(head[:HEAD_BYTES], path), metadata.EMPTY, blob
