"""`media-assets diff`."""

from typing import Annotated, Any

import typer

from media_assets.cli import options
from media_assets.cli.opening import branch_or_tag, existing_store, set_in
from media_assets.cli.output import print_frame


def diff(
    name: options.SetName,
    old: Annotated[int | None, typer.Argument(min=0, help="The default is the version before NEW.")] = None,
    new: Annotated[int | None, typer.Argument(min=1, help="The default is the newest version.")] = None,
    against: Annotated[str | None, typer.Option(help="The branch or tag of OLD; by default, its newest.")] = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
    as_json: options.Json = False,
) -> None:
    """Show what differs between two versions of a set, or between branches and tags."""
    opened = existing_store(store, branch, tag)
    later = set_in(opened, name, new)
    earlier: Any = later.version - 1 if old is None else old
    if against:
        earlier = set_in(branch_or_tag(opened, against), name, old)
    elif earlier > later.version:
        earlier = set_in(opened, name, earlier)
    print_frame(later.diff(earlier), as_json)
