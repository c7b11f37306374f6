"""What a worker has finished of its chunk, kept in a file so that its death does not undo it."""

import io
import os
import pickle
from contextlib import suppress
from typing import Any


class Journal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._size = descriptor, 0

    def clear(self) -> None:
        os.ftruncate(self._descriptor, 0)
        self._size = 0

    def add(self, entry: object) -> None:
        self._size += os.pwrite(self._descriptor, pickle.dumps(entry), self._size)

    def entries(self) -> list[Any]:
        """All but a last one that was cut short."""
        stream, found = io.BytesIO(os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)), []
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                found.append(pickle.load(stream))
        return found
