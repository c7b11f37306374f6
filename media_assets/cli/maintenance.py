"""Commands that look after a store."""

import typer

app = typer.Typer()
