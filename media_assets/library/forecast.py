"""What the first build of the library's search will download, and about how long it will take."""

import mimetypes
import os
import random
import sys
from collections import defaultdict
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import media_assets as ma

_LIBRARIES = ("av", "onnxruntime", "rapidocr", "semantic_text_splitter", "torch", "transformers")
_DOWNLOADS = (
    "Search downloads three models from Hugging Face once, 1.2 GB in all: google/siglip-base-patch16-224 (0.8 GB), "
    "openai/whisper-base (0.3 GB) and Xenova/all-MiniLM-L6-v2 (0.1 GB). Your files do not leave this machine."
)
_INSTALLS = "It first installs PyTorch and ONNX Runtime: under 1 GB, or several on Linux, with the libraries for GPUs."
# Seconds on one ARM core for an image, a PDF's page, a scanned page, and a second of sound or of video.
_IMAGE, _PAGE, _SCAN, _SOUND, _VIDEO, _LOADING = 2.5, 0.35, 8.0, 0.3, 0.7, 50
# What a byte usually costs, for when no file can be looked into.
_KINDS = {"image": 0.0, "pdf": _PAGE / 30_000, "audio": _SOUND / 16_000, "video": _VIDEO / 1_000_000}
_SHORTEST_S = 20  # the speech model takes as long over anything shorter
_SAMPLES, _LARGEST_SAMPLE = 20, 64 << 20


def require_extras() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise ma.MissingExtraError.needed_for("Search", "search")


def describe(source: str | None) -> str:
    """`source` is the library's folder or bucket."""
    cores = os.cpu_count() or 1
    if source and "://" in source:
        work = f"{_span(1000 * _IMAGE / cores)} for 1,000 photos and {_span(3600 * _VIDEO / cores)} an hour of video"
    else:
        files = _by_kind(Path(source).expanduser() if source else ma.sample_folder(".media_assets_samples"))
        seconds = sum(_core_seconds(kind, some) for kind, some in files.items())
        work = f"{_span(_LOADING + seconds / cores)} for these {sum(map(len, files.values())):,} files"
    forecast = f"On {cores} cores without a GPU, the first build takes about {work}. Later ones do only what changed."
    return "\n".join([_DOWNLOADS, *([] if all(map(find_spec, _LIBRARIES)) else [_INSTALLS]), forecast])


def _by_kind(folder: Path) -> dict[str, list[str]]:
    """By name alone, since this must be quick."""
    files = defaultdict(list)
    for parent, folders, names in os.walk(folder):
        folders[:] = (name for name in folders if not name.startswith("."))
        for name in (name for name in names if not name.startswith(".")):
            mime = mimetypes.guess_type(name)[0] or ""
            if (kind := "pdf" if mime == "application/pdf" else mime.partition("/")[0]) in _KINDS:
                files[kind].append(os.path.join(parent, name))
    return files


def _core_seconds(kind: str, files: list[str]) -> float:
    """A few files tell what a byte of this kind costs."""
    if kind == "image":
        return _IMAGE * len(files)
    sizes = {file: os.path.getsize(file) for file in files if os.path.isfile(file)}
    small = sorted(file for file, size in sizes.items() if size <= _LARGEST_SAMPLE)
    seconds = measured = 0.0
    for file in random.Random(0).sample(small, min(len(small), _SAMPLES)):
        with suppress(ma.MediaAssetsError, OSError):
            seconds, measured = seconds + _cost(kind, ma.Item.from_file(file)), measured + sizes[file]
    return sum(sizes.values()) * (seconds / measured if measured else _KINDS[kind])


def _cost(kind: str, item: ma.Item) -> float:
    if kind == "pdf":
        return ma.pdf.page_count(item) * (_PAGE if next(ma.pdf.text(item), "").strip() else _SCAN)
    if kind == "audio":
        return _SOUND * max(_SHORTEST_S, ma.audio.probe(item).duration_s or 0)
    return _VIDEO * max(_SHORTEST_S / 2, ma.video.probe(item).duration_s or 0)


def _span(seconds: float) -> str:
    count, unit = (seconds / 3600, "hour") if seconds > 5400 else (max(1, seconds / 60), "minute")
    return f"{round(count):,} {unit}{'s' * (round(count) > 1)}"


if __name__ == "__main__":
    print(describe(sys.argv[1] or os.environ.get("MEDIA_ASSETS_SOURCE")))
