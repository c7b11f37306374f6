"""Generated files for trying the package."""

import os
import tempfile
from pathlib import Path


def sample_folder(folder: str | os.PathLike[str]) -> Path:
    """`folder`, filled with pictures, a text file and a PDF unless it is already there."""
    folder = Path(folder).expanduser()
    if folder.exists():
        return folder
    from media_assets.media.samples.files import sample_files

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".samples-", dir=folder.parent) as scratch:
        staged = Path(scratch, "samples")
        for path, data in sample_files().items():
            (staged / path).parent.mkdir(parents=True, exist_ok=True)
            (staged / path).write_bytes(data)
        try:
            staged.rename(folder)
        except OSError:
            if not folder.is_dir():  # otherwise another process got there first, with the same files
                raise
    return folder
