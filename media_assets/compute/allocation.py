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


@contextmanager
def rare_collections() -> Iterator[None]:
    """Outcomes are many small containers without cycles, and each burst of them sets off a scan of the whole heap."""
    young, *older = gc.get_threshold()
    gc.set_threshold(max(young, 1_000_000), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


def keep_what_is_loaded() -> None:
    """A command's modules and definitions last as long as it does, yet scanning them would take a fifth of a short run.

    A notebook or a user's own program may drop what it has now, so there nothing changes.
    """
    if not {"dagster", "dg", "media-assets"}.isdisjoint(sys.argv[0].split(os.sep)[-2:] if sys.argv else ()):
        gc.freeze()
