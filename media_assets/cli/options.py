"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

File = Annotated[
    Path | None, typer.Option("--file", "-f", exists=True, dir_okay=False, help="The pipeline's Python file.")
]
Module = Annotated[
    str | None, typer.Option("--module", "-m", help="The pipeline's module. The default is the ready-made library.")
]
StoreUrl = Annotated[
    str | None, typer.Option("--store", help="A folder or s3:// prefix, in place of the default store.")
]
Branch = Annotated[str | None, typer.Option(help="In place of $MEDIA_ASSETS_BRANCH or main.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
