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
    commits = existing_set(store, branch, name, tag=tag).history().reverse()
    if not as_json:
        import polars as pl

        each = pl.format("{} {}", pl.element().struct["set"], pl.element().struct["version"])
        commits = commits.with_columns(
            pl.col("code_version", "run_id").str.head(8),
            pl.col("git_commit").str.replace(r"^(.{8})[0-9a-f]*", "${1}"),
            pl.col("inputs").list.eval(each).list.join(", "),
        )
    print_frame(commits, as_json)
