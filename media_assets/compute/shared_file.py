"""Memory that a pool's processes share."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def shared_file() -> Iterator[int]:
    """The descriptor of a file with no name, so that nothing is left behind however the processes end."""
    with open(os.memfd_create("media-assets"), "rb") if sys.platform == "linux" else tempfile.TemporaryFile() as file:
        yield file.fileno()
