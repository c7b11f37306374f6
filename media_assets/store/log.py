"""The numbered log. Writing the next number, if nobody else has, is what commits."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
import tenacity

from media_assets.errors import CommitUnknownError, StoreError
from media_assets.store.documents import FORMAT, State, Versioned, parse
from media_assets.store.storage import Storage, new_id, new_location

_HINT = "log/hint"
_HINT_EVERY = 16


def _location(number: int) -> str:
    return f"log/{number:012}.json"


class Log:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._known = State()

    def latest(self) -> State:
        number = self._last_number(self._known.number or self._hint())
        if number != self._known.number:
            self._known = self._read(number)
        return self._known

    def commit(self, change: Callable[[State], State]) -> State:
        """Append `change(latest)`. After a lost race `change` is asked again, and raises if it no longer applies."""
        transaction = new_id()
        while True:
            latest = self.latest()
            proposal = msgspec.structs.replace(
                change(latest), number=latest.number + 1, transaction=transaction, committed_at=datetime.now(UTC)
            )
            if not latest.number:
                self._check_put_if_absent()
            self._known = winner = self._propose(proposal)
            if winner.transaction == transaction:
                if winner.number % _HINT_EVERY == 0:
                    with suppress(StoreError):  # only a shortcut for readers
                        self._storage.write(_HINT, str(winner.number).encode())
                return winner

    def _propose(self, state: State) -> State:
        """Whichever entry took this number."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(StoreError),
            stop=tenacity.stop_after_attempt(4),
            wait=tenacity.wait_random_exponential(0.1),
            reraise=True,
        )
        try:
            return retrying(self._put, state)
        except StoreError as error:
            raise CommitUnknownError(
                f"The commit may or may not have landed. {error} A build is safe to run again; "
                "before repeating an upload, look at the set's history()."
            ) from error

    def _put(self, state: State) -> State:
        try:
            self._storage.create(_location(state.number), msgspec.json.encode(state))
        except StoreError:
            if not self._storage.exists(_location(state.number)):
                raise
            return self._read(state.number)
        return state

    def _read(self, number: int) -> State:
        data, url = self._storage.read(_location(number)), self._storage.url(_location(number))
        if (found := parse(data, Versioned, url).format) > FORMAT:
            raise StoreError(
                f"The store at {self._storage.root} has format {found}, and this release reads up to {FORMAT}. "
                "Upgrade media_assets."
            )
        return parse(data, State, url)

    def _hint(self) -> int:
        with suppress(FileNotFoundError, ValueError):
            number = int(self._storage.read(_HINT))
            if self._storage.exists(_location(number)):
                return number
        return 0

    def _last_number(self, present: int) -> int:
        """Numbers have no gaps, so gallop and bisect: listing the log would cost what is stored."""
        step = 1
        while self._storage.exists(_location(present + step)):
            present, step = present + step, step * 2
        while step := step // 2:
            if self._storage.exists(_location(present + step)):
                present += step
        return present

    def _check_put_if_absent(self) -> None:
        probe = new_location("probes")
        self._storage.create(probe, b"first")
        with suppress(StoreError):
            self._storage.create(probe, b"second")
        kept = self._storage.read(probe)
        self._storage.delete(probe)
        if kept != b"first":
            raise StoreError(
                f"The server of {self._storage.root} ignores conditional writes, so concurrent commits would be lost. "
                "Use one that honours If-None-Match."
            )
