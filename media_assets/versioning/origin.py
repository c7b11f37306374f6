"""Where a transform was defined, and so whether a worker can get it by importing a module."""

import gc
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from media_assets.versioning.project import OURS, Namespace, is_installed, package_of

_ONE_LOOK = threading.Lock()


class Origin(NamedTuple):
    """The top-level statement that was running."""

    namespace: Namespace
    line: int


def frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def find_origin() -> tuple[Namespace, Origin | None]:
    """The module whose code is making a transform. There is no origin if a library called that code."""
    maker: Namespace = {}
    for frame in frames(sys._getframe()):
        namespace, package = frame.f_globals, package_of(frame.f_globals.get("__name__"))
        is_top = frame.f_code.co_name == "<module>"
        if package == OURS and not is_top:
            continue
        maker = maker or namespace
        if is_top:
            return maker, Origin(namespace, frame.f_lineno)
        if package != package_of(maker.get("__name__")) and is_installed(frame.f_code.co_filename):
            break
    return maker, None


def running_modules() -> list[FrameType]:
    """The top-level frames of the modules that are still running, in any thread."""
    with _ONE_LOOK:  # on Python 3.11, a collection during this call can deadlock
        collects = gc.isenabled()
        gc.disable()
        try:
            innermost_frames = sys._current_frames().values()
        finally:
            if collects:
                gc.enable()
    every = (each for innermost in innermost_frames for each in frames(innermost))
    return [each for each in every if each.f_code.co_name == "<module>"]


def running_line(namespace: Namespace) -> int | None:
    return next((each.f_lineno for each in running_modules() if each.f_globals is namespace), None)


def is_importable(namespace: Namespace) -> bool:
    """A script is not, and neither is a module that builds as it is imported."""
    name = str(namespace.get("__name__"))
    is_loaded = name in sys.modules and vars(sys.modules[name]) is namespace and name != "__main__"
    return is_loaded and str(namespace.get("__file__")).endswith(".py") and running_line(namespace) is None
