"""`media-assets preview`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.output import (
    plain,
    plain_lines,
    print_json,
    print_table,
    progress_bars,
)
from media_assets.pipeline.loading import load_project

if TYPE_CHECKING:
    from media_assets.explorer.cards import Card

_RESULTS, _TRACEBACKS, _RESULT_WIDTH = 3, 3, 120


def preview(
    name: options.SetName,
    n: Annotated[int, typer.Option("--items", "-n", min=1, help="How many items to try.")] = 20,
    seed: Annotated[int | None, typer.Option(min=0, help="Take them at random, and not the first.")] = None,
    glob: Annotated[list[str] | None, typer.Option(help="Take only paths like this.")] = None,
    gallery: Annotated[str | None, typer.Option(metavar="FOLDER", help="Also write a page of pictures.")] = None,
    media: options.WithMedia = False,
    file: options.PipelineFile = None,
    module: options.Module = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """Try a set's transform on a few items. The store is only read."""
    from media_assets.explorer.sections import of_preview

    project = load_project(file, module, store)
    with progress_bars() as on_progress:
        tried = ma.preview(project, name, n=n, seed=seed, glob=glob, branch=branch, on_progress=on_progress)
        page = ma.gallery(tried, gallery, media=media, on_progress=on_progress) if gallery else None
    failures = tried.failures()
    if as_json:
        inputs = tried.input.dataframe().to_dicts() if tried.input else []
        rows = {"inputs": inputs, "outputs": tried.dataframe().to_dicts(), "failures": failures.to_dicts()}
        print_json({"set": tried.name, **rows, "estimate": dataclasses.asdict(tried.estimate), "notes": tried.notes})
    else:
        for section in of_preview(tried):
            cards = [*(card for card in section.failures if not card.parts), *section.cards]
            heading = f"{section.label.lower()}: {section.name}" if section.label else "item"
            print_table((heading, "result"), [row for card in cards for row in _rows(card, bool(section.label))])
        for traceback in failures.filter(failures["traceback"] != "").unique("error", maintain_order=True)["traceback"][
            :_TRACEBACKS
        ]:
            typer.echo(f"\n{plain_lines(traceback)}")
        typer.echo("\n".join(["", *map(plain, [*tried.notes, tried.summary])]))
    if page:
        typer.echo(f"Open {page.resolve().as_uri()}", err=as_json)
    raise typer.Exit(1 if failures.height and tried.dataframe().is_empty() else 0)


def _rows(card: "Card", is_whole_set: bool) -> list[tuple[str, str]]:
    inputs = [part for part in card.parts if part.label]
    if card.error and not card.parts:
        return [(card.title, f"{card.label.lower()}: {card.error}")]
    if is_whole_set:
        return [(part.title, _described(part, "")) for part in card.parts or [card]]
    results = [_described(part, part.title) for part in card.parts[len(inputs) :] if not part.error]
    results[_RESULTS:] = [f"and {len(results) - _RESULTS:,} more"] if results[_RESULTS:] else []
    results += [f"failed: {card.error}"] if card.error else []
    first = (
        card.title if inputs[0].is_item or inputs[1:] else " · ".join(filter(None, (card.title, _values(inputs[0]))))
    )
    return [(first if number == 0 else "", result) for number, result in enumerate(results)]


def _described(card: "Card", title: str) -> str:
    from rich.filesize import decimal

    from media_assets.explorer.drawing import excerpt

    media = card.media if card.is_item else None
    text = excerpt(media, _RESULT_WIDTH) if media and media.kind == "text" else ""
    about = (media.item.mime, decimal(media.item.size)) if media else ()
    return " · ".join(filter(None, (title, *about, _values(card), text if isinstance(text, str) else text.error)))


def _values(card: "Card") -> str:
    text = ", ".join(f"{name}: {value}" for name, value in card.values.items())
    return text if len(text) <= _RESULT_WIDTH else f"{text[:_RESULT_WIDTH]}…"
