"""The numbered log. Writing the next number, if nobody else has, is what commits."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from media_assets.errors import CollectedError, CommitUnknownError, MediaAssetsError, StoreError
from media_assets.store.documents import FEATURES, FORMAT, State, Versioned, parse
from media_assets.store.objects.storage import IN_FLIGHT, Storage, checksum, new_id, new_location

_HINT = "log/hint"
_HINT_EVERY = 16
# A writer that has lost a race, or the answer to its put, must still be able to read whose entry it is.
_SPARED = 32


def _location(number: int) -> str:
    return f"log/{number:012}.json"


def _checksum_field(rest: bytes) -> bytes:
    return b'{"checksum":"%s",' % checksum(rest).encode()


_CHECKED_FROM = len(_checksum_field(b""))


def encode_entry(state: State) -> bytes:
    """JSON whose first field is a checksum of all that follows it."""
    rest = msgspec.json.encode(state)[1:]
    return _checksum_field(rest) + rest


class Log:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._known = State()
        self._first_epoch: int | None = None
        self._missed: set[str] = set()

    def latest(self) -> State:
        known = self._known
        if (number := self._last_number(known.number or self._hint())) != known.number:
            while not (state := self.read(number)):  # a collection has emptied it since, so there are later ones
                if (later := self._last_number(number)) == number:
                    raise self._damaged(number)
                number = later
            self._known = known = state
        if self._first_epoch is None:
            self._first_epoch = known.epoch
        return known

    def has_met_collection(self, state: State) -> bool:
        """If not, nothing that was read or written since this log was opened can have been collected by `state`."""
        return state.sweep is not None or state.epoch != self._first_epoch

    def missing(self, location: str) -> MediaAssetsError:
        """One that is asked for again, by a caller that has had the chance to refresh, is taken for damage."""
        url = self._storage.url(location)
        if location not in self._missed and self.has_met_collection(self.latest()):
            self._missed.add(location)
            return CollectedError(f"{url} has gone since garbage collection ran. Open the set again.")
        return StoreError(f"{url} is missing. Open the set again; if it is still needed, restore it from a backup.")

    def commit(self, change: Callable[[State], State]) -> State:
        """Append `change(latest)`. After a lost race `change` is asked again, and raises if it no longer applies."""
        transaction = new_id()
        while True:
            latest = self.latest()
            proposal = msgspec.structs.replace(
                change(latest),
                format=FORMAT,
                number=latest.number + 1,
                transaction=transaction,
                committed_at=datetime.now(UTC),
            )
            if not latest.number:
                self._check_put_if_absent()
            elif self._is_long_past(latest):
                continue
            self._known = winner = self._propose(proposal)
            if winner.transaction == transaction:
                if winner.number % _HINT_EVERY == 0:
                    with suppress(StoreError):  # only a shortcut for readers
                        self._storage.write(_HINT, str(winner.number).encode())
                return winner

    def _is_long_past(self, state: State) -> bool:
        """If so, the entry after it may be empty too, and a put would not learn whose that was."""
        try:
            is_empty = not self._storage.read(_location(state.number))
        except FileNotFoundError:
            root = self._storage.root
            raise StoreError(f"The store at {root} was removed while it was open. Open it again.") from None
        if is_empty and self._last_number(state.number) == state.number:
            raise self._damaged(state.number)
        return is_empty

    def _propose(self, state: State) -> State:
        """Whichever entry took this number."""
        import tenacity  # with asyncio, which most workers never need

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
            self._storage.create(_location(state.number), encode_entry(state))
        except StoreError:
            if not self._storage.exists(_location(state.number)):
                raise
            if (winner := self.read(state.number)) is None:
                raise StoreError("Garbage collection has since emptied its entry in the log.") from None
            return winner
        return state

    def entry(self, number: int) -> State:
        if state := self.read(number):
            return state
        if number >= self.latest().oldest:
            raise self._damaged(number)
        raise CollectedError(f"Another collection has emptied entry {number} of {self._storage.root}. Try again.")

    def empty(self, numbers: Iterable[int]) -> None:
        """Those that nobody will read again. They are not deleted, or a stale writer could take their numbers."""
        below = self.latest().oldest - _SPARED
        with ThreadPoolExecutor(IN_FLIGHT) as threads:
            list(threads.map(self._storage.empty, (_location(number) for number in numbers if number < below)))

    def read(self, number: int) -> State | None:
        """None if the entry is empty."""
        url = self._storage.url(_location(number))
        try:
            data = self._storage.read(_location(number))
        except FileNotFoundError as error:
            raise StoreError(f"{url} is missing. Restore that file from a backup.") from error
        if not data:
            return None
        needs = parse(data, Versioned, url)
        if needs.format > FORMAT or needs.features - FEATURES:
            newer = " and ".join(sorted(needs.features - FEATURES)) or f"format {needs.format}"
            raise StoreError(
                f"The store at {self._storage.root} has {newer}, and this release reads up to format {FORMAT}. "
                "Upgrade media_assets."
            )
        state = parse(data, State, url)
        if state.number != number or data[:_CHECKED_FROM] != _checksum_field(data[_CHECKED_FROM:]):
            raise self._damaged(number)
        return state

    def _damaged(self, number: int) -> StoreError:
        return StoreError(f"{self._storage.url(_location(number))} is damaged. Restore that file from a backup.")

    def _hint(self) -> int:
        with suppress(FileNotFoundError, ValueError):
            number = int(self._storage.read(_HINT))
            if 0 < number < 10**12 and self._storage.exists(_location(number)):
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
        try:
            kept = self._storage.read(probe)
        except FileNotFoundError:
            return  # collected, so another writer has made this test and the first commit
        self._storage.delete(probe)
        if kept != b"first":
            raise StoreError(
                f"The server of {self._storage.root} ignores conditional writes, so concurrent commits would be lost. "
                "Use one that honours If-None-Match."
            )
