"""Reading remote files many at a time, whatever the protocol."""

import hashlib
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, BinaryIO, cast

import polars as pl

from media_assets.compute.pool import Finished
from media_assets.failures import INVALID, TRANSIENT, Failure
from media_assets.sources.fetch.origin import Fetched, Keeping
from media_assets.sources.fetch.reading import Reader
from media_assets.store.blobs.writer import PACKED_BELOW, BlobWriter
from media_assets.store.media.item import Blob
from media_assets.store.media.mime import HEAD_BYTES, sniff
from media_assets.store.objects.storage import Storage
from media_assets.store.rows.segments import KEY

if TYPE_CHECKING:
    import tenacity

CONCURRENCY = 16
BLOCK = 1 << 20
_ATTEMPTS = 4
_LONGEST_WAIT_S = 60

Body = tuple[str | None, int | None, Iterator[bytes]]
"""A file's stamp and size, where the server tells them, and its bytes."""


class FetchError(Exception):
    """One file cannot be had. It becomes that file's failure, and goes no further."""

    def __init__(self, error: str, cause: str, retry_after: float = 0) -> None:
        self.failure, self.retry_after = Failure(error, cause), retry_after


class Remote(ABC):
    """Raises `FetchError` for one file's trouble, and `SourceError` for what no file would get past."""

    @abstractmethod
    def open(self, url: str) -> AbstractContextManager[Body]: ...

    @abstractmethod
    def is_unchanged(self, url: str, stamp: str) -> bool:
        """Without fetching the file."""

    def reference(self, url: str) -> str | None:
        """What an item that is not copied keeps to find the file again, if the store can read such files."""
        return None

    def close(self) -> None:
        return


def unchanged(remote: Remote, stamped: Sequence[tuple[str, str]], concurrency: int) -> list[bool]:
    """For each URL, whether it still has this stamp. In doubt it has not, and fetching it will tell why."""

    def ask(task: tuple[str, str]) -> bool:
        try:
            return _retrying().copy()(remote.is_unchanged, *task)
        except FetchError:
            return False

    with ThreadPoolExecutor(concurrency) as threads:
        return list(threads.map(ask, stamped))


def _is_worth_retrying(error: BaseException) -> bool:
    return isinstance(error, FetchError) and error.failure.cause == TRANSIENT and error.retry_after <= _LONGEST_WAIT_S


@cache
def _retrying() -> "tenacity.Retrying":
    import tenacity  # with asyncio, which most workers never need

    backoff = tenacity.wait_random_exponential(0.2)

    def pause(state: tenacity.RetryCallState) -> float:
        refusal = state.outcome.exception() if state.outcome else None
        return max(backoff(state), refusal.retry_after if isinstance(refusal, FetchError) else 0)

    retry, stop = tenacity.retry_if_exception(_is_worth_retrying), tenacity.stop_after_attempt(_ATTEMPTS)
    return tenacity.Retrying(retry=retry, stop=stop, wait=pause, reraise=True)


class RemoteReader(Reader):
    increment_files = 5_000

    def __init__(
        self,
        remote: Remote,
        storage: Storage,
        keeping: Keeping,
        *,
        max_bytes: int | None = None,
        concurrency: int = CONCURRENCY,
    ) -> None:
        self._remote, self._keeping, self._max_bytes = remote, keeping, max_bytes
        self._threads, self._writer, self._lock = ThreadPoolExecutor(concurrency), BlobWriter(storage), threading.Lock()

    def _run(self, parts: Sequence[pl.DataFrame]) -> Iterator[Finished]:
        numbers = count()
        for part in parts:
            for done, outcome in enumerate(self._threads.map(self._outcome, part[KEY, "at", "held"].rows()), 1):
                if done == part.height:
                    self._writer.flush()
                yield [next(numbers)], [outcome]

    def _close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._remote.close()

    def _outcome(self, task: tuple[str, str, str | None]) -> Fetched | Failure:
        try:
            return _retrying().copy()(self._fetch, *task)
        except FetchError as refusal:
            return refusal.failure

    def _fetch(self, path: str, url: str, held: str | None) -> Fetched:
        """Nothing reaches the store before the file has arrived whole, and is known to be new."""
        copy, sha256, sha1 = self._keeping.copy, hashlib.sha256(), hashlib.sha1() if self._keeping.sha1 else None
        head, size = b"", 0
        with tempfile.SpooledTemporaryFile(4 * BLOCK) as spool:
            with self._remote.open(url) as (stamp, announced, blocks):
                self._check_size(announced or 0)
                for block in blocks:
                    self._check_size(size := size + len(block))
                    head += block[: HEAD_BYTES - len(head)]
                    sha256.update(block)
                    if sha1:
                        sha1.update(block)
                    if copy:
                        spool.write(block)
            blob = Blob(sha256.hexdigest(), size, url=None if copy else self._remote.reference(url))
            if copy and blob.sha256 != held:
                blob = self._store(cast(BinaryIO, spool), blob)
        return stamp, sniff(head, path), sha1.hexdigest() if sha1 else None, *blob

    def _store(self, spool: BinaryIO, blob: Blob) -> Blob:
        spool.seek(0)
        if blob.size >= PACKED_BELOW:  # it shares no pack, so it need not wait for the others
            return BlobWriter(self._writer.storage).add_stream(spool, blob.size)[0]
        with self._lock:
            return self._writer.add(spool.read(), blob.sha256)

    def _check_size(self, size: int) -> None:
        if self._max_bytes is not None and size > self._max_bytes:
            raise FetchError(f"It is larger than {self._max_bytes:,} bytes. Raise max_bytes to load it.", INVALID)
