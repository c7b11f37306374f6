"""A small picture of any item that has one."""

import importlib

from media_assets.store.media.item import Item

_DECODERS = {"image/": "images", "application/pdf": "pdf", "video/": "video"}
PREVIEWABLE = tuple(_DECODERS)


def preview(item: Item, size: int) -> bytes | None:
    """A JPEG, or None: a preview is never worth an error."""
    for prefix, module in _DECODERS.items():
        if item.mime.startswith(prefix):
            try:
                return bytes(importlib.import_module(f"{__package__}.{module}").thumbnail(item, size))
            except Exception:
                return None
    return None
