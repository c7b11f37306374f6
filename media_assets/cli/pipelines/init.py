"""`media-assets init`."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from media_assets.errors import InvalidInputError

_TEMPLATES = Path(__file__).with_name("starter")
_FILES = {
    "pipeline.py": "pipeline.py.txt",
    "test_pipeline.py": "test_pipeline.py.txt",
    ".github/workflows/test.yml": "workflow.yml.txt",
    ".github/workflows/media-diff.yml": "pull_request.yml.txt",
    ".gitignore": "gitignore.txt",
}
_LISTS = (".gitignore", "requirements.txt")
_EXTRAS = {"av": "av", "delta": "deltalake", "gcs": "gcsfs", "images": "rawpy", "ray": "ray"}
_EXTRAS |= {"lancedb": "lancedb", "postgres": "psycopg", "ocr": "rapidocr", "text": "semantic_text_splitter"}
_EXTRAS |= {"parquet": "pyarrow", "torch": "transformers"}


def init(folder: Annotated[Path, typer.Argument(file_okay=False, help="Where to put it.")] = Path()) -> None:
    """Start a project: a pipeline, a test and CI jobs. It overwrites nothing."""
    if (folder / "pipeline.py").exists():
        raise InvalidInputError(f"{folder / 'pipeline.py'} exists already. Name another folder.")
    requirement, portable = _requirement()
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    contents = {
        name: (_TEMPLATES / template).read_text().replace("PYTHON_VERSION", python) for name, template in _FILES.items()
    }
    for name, text in (contents | {"requirements.txt": f"{requirement}\npytest\n"}).items():
        file = folder / name
        if file.exists():
            typer.echo(f"Kept {file} as it was." + (f" Add these lines to it:\n{text}" if name in _LISTS else ""))
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        typer.echo(f"Wrote {file}")
    if not portable:
        typer.echo("Before CI can run, point requirements.txt at a copy of media_assets that it can reach.")
    steps = ["media-assets preview thumbnails", "media-assets build", "media-assets up"]
    typer.echo("\n  ".join(["\nNext:", *([] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]), *steps]))


def _requirement() -> tuple[str, bool]:
    """This very copy, by the address it was installed from, and whether that works on other machines."""
    from importlib.metadata import distribution
    from importlib.util import find_spec
    from urllib.parse import urlsplit

    # No installer records the extras that were asked for, so they are told by what is there.
    extras = ",".join(extra for extra, module in _EXTRAS.items() if find_spec(module))
    name = f"media-assets[{extras}]" if extras else "media-assets"
    origin = json.loads(distribution("media-assets").read_text("direct_url.json") or "{}")
    if "url" not in origin:
        return f"# Add media_assets here, as: {name} @ git+<the address of its repository>", False
    url, vcs = origin["url"], origin.get("vcs_info")
    address = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    if subdirectory := origin.get("subdirectory"):
        address += f"#subdirectory={subdirectory}"
    return f"{name} @ {address}", urlsplit(url).scheme != "file"
