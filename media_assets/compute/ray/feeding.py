"""Keeping actors fed while the step commits, which on S3 takes about as long as a chunk does."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

from media_assets.compute.dispatch import Finished


def read_ahead(run: Iterator[Finished], most: int) -> Iterator[Finished]:
    """Drives `run` in a thread, up to `most` answers ahead. It must yield often, if only nothing, to be stoppable."""
    answers, abandoned = Queue[Finished | None](most), threading.Event()

    def drive() -> None:
        try:
            for finished in run:
                if abandoned.is_set():
                    return
                if finished[0]:
                    answers.put(finished)
        finally:
            answers.put(None)

    with ThreadPoolExecutor(1) as thread:
        driving, remaining = thread.submit(drive), iter(answers.get, None)
        try:
            yield from remaining
        finally:
            abandoned.set()
            for _ in remaining:  # makes room, so that the thread gets to see it
                pass
    driving.result()
