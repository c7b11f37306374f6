"""What a worker has finished of its chunk, kept in a file so that its death does not undo it."""

import io
import mmap
import os
import pickle
from typing import Any

_HEADER, _FIRST_SIZE = 8, 1 << 16


class Journal:
    """Written through memory, as a system call would cost more than a quick function. It starts with its length."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._end, self._size = descriptor, _HEADER, 0
        self._grow(_FIRST_SIZE)

    def __len__(self) -> int:
        return self._end

    def clear(self) -> None:
        self._length[0] = self._end = _HEADER

    def add(self, entry: object) -> None:
        data, start = pickle.dumps(entry), self._end
        self._end = end = start + len(data)
        if end > self._size:
            self._grow(end + end // 4)
        self._memory[start:end] = data
        self._length[0] = end

    def _grow(self, size: int) -> None:
        while self._size < size:  # really written, since a hole on a full disk would kill the worker when it is filled
            self._size += os.pwrite(self._descriptor, bytes(size - self._size), self._size)
        self._memory = mmap.mmap(self._descriptor, self._size)
        self._length = memoryview(self._memory)[:_HEADER].cast("Q")


def entries_in(descriptor: int) -> list[Any]:
    header = os.pread(descriptor, _HEADER, 0)
    end = memoryview(header).cast("Q")[0] if len(header) == _HEADER else 0
    stream, found = io.BytesIO(os.pread(descriptor, end, 0)), []
    stream.seek(_HEADER)
    while stream.tell() < end:
        found.append(pickle.load(stream))
    return found
