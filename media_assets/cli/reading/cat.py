"""`media-assets cat`."""

import shutil
import sys

from media_assets.cli import options
from media_assets.cli.opening import (
    existing_item,
    existing_media_set,
)


def cat(
    name: options.SetName,
    path: str,
    version: options.VersionNumber = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
) -> None:
    """Write an item's bytes to standard output."""
    item = existing_item(existing_media_set(store, branch, name, version, tag), path)
    with item.open() as stream:
        shutil.copyfileobj(stream, sys.stdout.buffer)
    sys.stdout.buffer.flush()
