"""Sparing the cycle collector work that finds nothing."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For our own code that makes an object a row and no cycles: looking for cycles would take a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def keep_what_is_loaded() -> None:
    """A command's modules and definitions last as long as it does, yet scanning them would take a fifth of a short run.

    A notebook or a user's own program may drop what it has now, so there nothing changes.
    """
    if not {"dagster", "dg", "media-assets"}.isdisjoint(sys.argv[0].split(os.sep)[-2:] if sys.argv else ()):
        gc.freeze()
