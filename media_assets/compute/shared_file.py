"""Memory that a pool's processes share."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO


@contextmanager
def shared_file() -> Iterator[int]:
    """The descriptor of a file with no name, so that nothing is left behind however the processes end."""
    with _nameless_file() as file:
        yield file.fileno()


def _nameless_file() -> IO[bytes]:
    try:
        return open(os.memfd_create("media-assets"), "rb")
    except (AttributeError, OSError):  # macOS and conda-forge's Python lack the call, and some sandboxes refuse it
        return tempfile.TemporaryFile()  # not in /dev/shm, which has only 64 MB in a container
