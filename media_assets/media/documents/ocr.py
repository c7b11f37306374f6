"""Reading the text in a picture, with RapidOCR. Needs the `ocr` extra."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from media_assets.errors import InvalidInputError, MissingExtraError

Folder = str | os.PathLike[str] | None

DPI, MAX_SIZE = 200, 2000

# They come in RapidOCR's wheel. Named here, they change only along with the `REVISIONS` of the functions that read.
_BUILT_IN = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
}
_OWN = {"Det": "det.onnx", "Rec": "rec.onnx"}
# Finding text costs by the pixel, and most photos have none.
_FIRST_LOOK_SIZE = 960
_SMALLEST_SIDE = 32


def read(picture: Image.Image, model: Folder) -> str:
    """One line of text for each in the picture, from the top."""
    engine = _engine(None if model is None else _checked(model))
    if max(picture.size) > _FIRST_LOOK_SIZE:
        (small := picture.copy()).thumbnail((_FIRST_LOOK_SIZE, _FIRST_LOOK_SIZE))
        if engine(_padded(small), use_cls=False, use_rec=False).boxes is None:
            return ""
    found = engine(_padded(picture), use_cls=True, use_rec=True)
    return "\n".join(_lines(found)) if getattr(found, "txts", None) else ""


def _padded(picture: Image.Image) -> Image.Image:
    """RapidOCR would enlarge a thin strip, to any length."""
    width, height = (max(0, _SMALLEST_SIDE - side) for side in picture.size)
    return ImageOps.expand(picture, (0, 0, width, height), picture.getpixel((0, 0)))  # type: ignore[arg-type]


def _lines(found: Any) -> Iterator[str]:
    """A piece continues a line if it starts level with the end of the last, as the cells of a table do."""
    line: list[str] = []
    last = None
    for box, text in zip(found.boxes, found.txts, strict=True):
        if last is not None and not (last[1][1] < (box[0][1] + box[3][1]) / 2 < last[2][1]):
            yield " ".join(line)
            line = []
        line, last = [*line, text], box
    yield " ".join(line)


def _checked(model: str | os.PathLike[str]) -> Path:
    # A bare word could be anything, so it would not count toward the caller's version.
    if (isinstance(model, str) and "/" not in model) or not all(Path(model, each).is_file() for each in _OWN.values()):
        raise InvalidInputError(
            f"model={model!r} cannot read text. Give the path of a folder, such as ./ocr, that holds PaddleOCR models "
            "as det.onnx and rec.onnx."
        )
    return Path(model).absolute()


@cache
def _engine(folder: Path | None) -> Any:
    os.putenv("ORT_DISABLE_TELEMETRY", "1")  # it would report to its makers from the moment that it is imported
    try:
        import onnxruntime
        import rapidocr
    except ImportError as error:
        raise MissingExtraError.needed_for("Reading scans", "ocr") from error
    files = {part: Path(rapidocr.__file__).with_name("models") / name for part, name in _BUILT_IN.items()}
    files |= {part: folder / name for part, name in _OWN.items()} if folder else {}
    settings = {
        "Global.log_level": "error",
        "Det.limit_type": "max",
        "Det.limit_side_len": MAX_SIZE,
        "EngineConfig.onnxruntime.use_cuda": "CUDAExecutionProvider" in onnxruntime.get_available_providers(),
        "EngineConfig.onnxruntime.intra_op_num_threads": int(os.environ.get("OMP_NUM_THREADS") or -1),
    }
    return rapidocr.RapidOCR(params=settings | {f"{part}.model_path": str(file) for part, file in files.items()})
