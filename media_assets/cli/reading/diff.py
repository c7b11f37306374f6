"""`media-assets diff`."""

from typing import Annotated, Any, cast

import typer

from media_assets.cli import options
from media_assets.cli.opening import (
    existing_set,
)
from media_assets.cli.output import print_frame


def diff(
    name: options.SetName,
    old: Annotated[int | None, typer.Argument(min=0, help="The default is the version before NEW.")] = None,
    new: Annotated[int | None, typer.Argument(min=1, help="The default is the newest version.")] = None,
    against: Annotated[str | None, typer.Option(help="Take OLD from this branch; by default, its newest.")] = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """Show what differs between two versions of a set, or two branches."""
    later = existing_set(store, branch, name, new)
    earlier = existing_set(store, against, name, old) if against else later.version - 1 if old is None else old
    if isinstance(earlier, int) and earlier > later.version:
        earlier = existing_set(store, branch, name, earlier)
    print_frame(later.diff(cast(Any, earlier)), as_json)  # one name is of one kind
