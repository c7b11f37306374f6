"""`media-assets log`."""

from media_assets.cli import options
from media_assets.cli.opening import (
    existing_set,
)
from media_assets.cli.output import print_frame


def log(
    name: options.SetName,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
    as_json: options.Json = False,
) -> None:
    """List a set's commits, newest first."""
    print_frame(existing_set(store, branch, name, tag=tag).history().reverse(), as_json)
