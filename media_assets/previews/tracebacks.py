"""Tracebacks as the author of a function wants to read them."""

import linecache
import re
import traceback
from pathlib import Path

_FRAME_WITHOUT_CODE = re.compile(r'^  File "(.+)", line (\d+), in .+\n(?!    )', re.MULTILINE)
_PACKAGE = re.escape(str(Path(__file__).parents[1]))
_OUR_FIRST_FRAMES = re.compile(rf'(?<=call last\):\n)(  File "{_PACKAGE}/.*\n(    .*\n)*)+(?=  File)')


def users_part(error: BaseException) -> str:
    """From the user's function on."""
    frame = error.__traceback__
    while frame and frame.tb_frame.f_globals.get("__name__", "").startswith("media_assets."):
        frame = frame.tb_next
    return "".join(traceback.format_exception(type(error), error, frame))


def with_code(text: str) -> str:
    """From the user's function on, with the lines of a notebook's cells, which a worker could not find."""

    def completed(frame: re.Match[str]) -> str:
        code = linecache.getline(frame[1], int(frame[2])).strip()
        return f"{frame[0]}    {code}\n" if code else frame[0]

    return _FRAME_WITHOUT_CODE.sub(completed, _OUR_FIRST_FRAMES.sub("", text))
