"""`media-assets compare`."""

import reprlib
from typing import Annotated, Any, cast

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.opening import branch_or_tag, existing_store
from media_assets.cli.output import print_json, print_table, progress_bars

_COUNTS = ("added", "changed", "removed", "failed")
_REPORTED, _SAME = 200, "No set differs."
_SHORT = reprlib.Repr()
_SHORT.maxstring = 120


def compare(
    base: Annotated[str, typer.Argument(help="The branch or tag to compare with.")] = "main",
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many examples to show of each set.")] = 10,
    report: Annotated[str | None, typer.Option(metavar="FOLDER", help="Also write a page of before and after.")] = None,
    media: options.WithMedia = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
    as_json: options.Json = False,
) -> None:
    """Count what this branch or tag adds, changes, removes and newly fails, in every set."""
    from media_assets.explorer.cards import Place
    from media_assets.explorer.gallery import write
    from media_assets.explorer.listings.rows import Failures
    from media_assets.explorer.sections import of_comparison

    opened = existing_store(store, branch, tag)
    other = branch_or_tag(opened, base)
    before, after = other.sets(), opened.sets()
    sets = []
    for name in sorted(before | after):
        old, new = before.get(name), after.get(name)
        counts, examples = ({}, []) if old and new and old.etag == new.etag else _changes(old, new, limit)
        failed = Failures.of(Place(new or before[name]), Place(old) if old else None).sort("path")
        examples += [("failed", f"{path}: {error[:200]}") for path, error in failed["path", "error"].head(limit).rows()]
        counts = dict.fromkeys(_COUNTS, 0) | counts | {"failed": failed.height}
        if examples or any(counts.values()):
            sets.append({"set": name, **counts, "examples": examples})
    _print(sets, as_json)
    if report:
        title = f"{opened.tag_name or opened.branch} against {base}"
        listed = list(of_comparison(before, after, max(limit, _REPORTED)))
        with progress_bars() as on_progress:
            page = write(
                report,
                title,
                [f"What differs from {base}." if listed else _SAME],
                listed,
                media=media,
                on_progress=on_progress,
            )
        typer.echo(f"Open {page.resolve().as_uri()}", err=True)


def _changes(
    old: "ma.MediaSet | ma.Table | None", new: "ma.MediaSet | ma.Table | None", limit: int
) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """A table counts rows, so a changed row is one removed and one added."""
    was, now = _columns(old), _columns(new)
    if old is None or new is None or old.kind != new.kind or set(was) != set(now):
        columns = [("column removed", each) for each in was if each not in now]
        columns += [("column added", each) for each in now if each not in was]
        return {"added": len(new or ()), "removed": len(old or ())}, columns[:limit]
    rows = new.diff(cast(Any, old))  # they are of one kind
    if isinstance(new, ma.MediaSet):
        return dict(rows["change"].value_counts().rows()), rows["change", "path"].head(limit).rows()
    examples = [
        (row.pop("__change"), ", ".join(f"{name}={_SHORT.repr(value)}" for name, value in row.items())[:500])
        for row in (rows.sort("path", maintain_order=True) if "path: String" in now else rows).head(limit).to_dicts()
    ]
    return dict(rows["__change"].value_counts().rows()), examples


def _columns(opened: "ma.MediaSet | ma.Table | None") -> list[str]:
    schema = opened.scan().collect_schema() if isinstance(opened, ma.Table) else {}
    return [f"{name}: {dtype}" for name, dtype in schema.items()]


def _print(report: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(report)
    elif not report:
        typer.echo(_SAME)
    else:
        print_table(("set", *_COUNTS), ([each[column] for column in ("set", *_COUNTS)] for each in report))
        if examples := [(each["set"], *example) for each in report for example in each["examples"]]:
            typer.echo()
            print_table(("set", "change", "example"), examples)
