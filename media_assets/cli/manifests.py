"""Commands that take a CSV manifest."""

import typer

app = typer.Typer()
