"""Which version a set is at. The store keeps what each version has read, and its results hold while that does."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import polars as pl

from media_assets.store.documents import Basis, Progress
from media_assets.store.head import Head
from media_assets.store.rows.segments import KEY
from media_assets.store.transaction import Transaction
from media_assets.versioning import reads
from media_assets.versioning.analysis.walk import ITS_CODE
from media_assets.versioning.code import SCHEME, Code, Fingerprint
from media_assets.versioning.digest import digest

_INDEX = "reads"
_COLUMNS = {**dict.fromkeys((KEY, "read", "digest"), pl.String()), "at": pl.Int64()}
_AGAIN = "changed during two builds"
_MOST_SHOWN, _MANY_FILES = 4, 20


class Record:
    """What a version has read. It only grows, and it is committed with the results that rest on it."""

    def __init__(self, head: Head, version: str, fingerprint: Fingerprint) -> None:
        self.version, self.fingerprint = version, fingerprint
        self.reads: dict[str, set[str]] = {}
        self._unsaved: list[tuple[str, str]] = []
        if head.state.indexes.get(_INDEX):
            for read, found in head.look_up(_INDEX, pl.Series([version]), _COLUMNS)["read", "digest"].rows():
                self.reads.setdefault(read, set()).add(found)

    @property
    def inputs(self) -> list[str]:
        return sorted(read for read, found in self.reads.items() if reads.WRITTEN not in found)

    def changes(self) -> dict[str, str]:
        """The reads that would give something else today, with today's digests."""
        return {
            read: now for read in self.inputs if (now := self.fingerprint.today(read)) and self.reads[read] != {now}
        }

    def note(self, read: str, found: str | None = None) -> None:
        """Without a digest, it is a first read of what is there today."""
        if found is None and read in self.reads:
            return
        is_new, found = read not in self.reads, found or self.fingerprint.today(read)
        if found and found not in self.reads.setdefault(read, set()):
            self.reads[read].add(found)
            self._unsaved.append((read, found))
        if is_new and read.startswith((reads.VARIABLE, reads.DOTENV)) and "=" not in read:
            files = [each.partition(":")[2] for each in self.reads if each.startswith(reads.DOTENV)]
            for variable in [each for each in self.reads if each.startswith(reads.VARIABLE) and "=" not in each]:
                for file in files:  # a .env file counts through the variables that are asked for
                    self.note(f"{variable}={file}")

    def begin(self) -> None:
        """Note what is known before any call."""
        for read in (*self.fingerprint.named(), *self.fingerprint.values):
            self.note(read)

    def end(self, causes: Iterable[str]) -> None:
        """Note what changed unseen, as when native code writes. `causes` are the reads that led to this build."""
        for read in self.fingerprint.named():
            if read not in self.reads:
                self.note(read, reads.WRITTEN)
        for read in self.changes():
            is_written = _is_database(self.fingerprint.project.local(read.partition(":")[2]))
            self.note(read, reads.WRITTEN if is_written else _AGAIN if read in causes else reads.UNSTEADY)

    def adopt(self, earlier: "Record") -> None:
        """Stand for the results of an earlier version, and so rest on what that read."""
        self.begin()
        for read, found in earlier.reads.items():
            if not read.startswith(reads.REFUTED):
                self.note(read, reads.WRITTEN if reads.WRITTEN in found else None)

    @contextmanager
    def saving(self, transaction: Transaction) -> Iterator[None]:
        """Around the commit."""
        rows = [(self.version, *each, time.time_ns()) for each in list(self._unsaved)]
        if rows:
            transaction.index(_INDEX, pl.DataFrame(rows, schema=_COLUMNS, orient="row"))
        yield
        del self._unsaved[: len(rows)]

    def save(self, head: Head) -> None:
        if self._unsaved:
            with self.saving(transaction := Transaction(head.refreshed())):
                transaction.commit()


@dataclass(frozen=True)
class Version:
    """What today's code is, beside what a set was built with."""

    record: Record
    basis: Basis
    earlier: Record | None = None
    """The record of what is built, if that is another version."""
    changed: tuple[str, ...] = ()
    """The names of what differs from it."""
    changed_reads: tuple[str, ...] = ()
    is_upgrade: bool = False
    """Whether all that may differ is what runs the code."""

    @classmethod
    def of(cls, code: Code, head: Head, built: Progress | None) -> "Version":
        fingerprint, declared = code.fingerprint(), code.declared()
        basis = Basis(
            digest(fingerprint.digest, [*declared.values()]), fingerprint.parts | declared, fingerprint.runtime
        )
        earlier, changes = None, {}
        for track in filter(None, (built and built.staged, built)):
            earlier = Record(head, track.code, fingerprint)
            changes = earlier.changes()
            is_same = track.basis and (track.basis.code, track.basis.runtime) == (basis.code, basis.runtime)
            if is_same and not changes:
                record = earlier
                break
        else:
            # Each version whose reads no longer hold leads to one other, so that undoing a change finds its results.
            record = Record(head, digest(basis.code, basis.runtime)[:16], fingerprint)
            while differing := record.changes():
                record = Record(head, digest(record.version, differing)[:16], fingerprint)
        if not built or not built.producer or built.code == record.version:
            return cls(record, basis)
        if not (then := built.basis):
            return cls(record, basis, earlier, (SCHEME,), is_upgrade=True)
        names = [name for name, now in basis.parts.items() if then.parts.get(name, now) != now]
        names = (names or [ITS_CODE] if then.code != basis.code else []) + [reads.shown(each) for each in changes]
        upgraded = [
            name for name in {**then.runtime, **basis.runtime} if then.runtime.get(name) != basis.runtime.get(name)
        ]
        is_upgrade = not names and bool(upgraded)
        return cls(
            record, basis, earlier, tuple(dict.fromkeys(names or upgraded or [ITS_CODE])), tuple(changes), is_upgrade
        )

    @property
    def id(self) -> str:
        return self.record.version

    @property
    def drift(self) -> str:
        return f"{self.earlier.version} to {self.id}" if self.earlier else ""

    def as_built(self) -> "Version":
        return Version(self.earlier, self.basis) if self.earlier else self

    @property
    def why(self) -> str:
        *most, last = self.changed or [ITS_CODE]
        if len(most) >= _MOST_SHOWN:
            most, last = most[: _MOST_SHOWN - 1], f"{len(self.changed) - _MOST_SHOWN + 1:,} more"
        return f"{', '.join(most)}{' and ' if most else ''}{last} changed"

    @property
    def advice(self) -> str | None:
        files = sum(read.startswith(reads.FILE) for read in self.earlier.reads) if self.earlier else 0
        if files > _MANY_FILES and any(each.startswith(reads.FILE) for each in self.changed_reads):
            return f"it read {files:,} files, and a change to any recomputes all: read them through lookups= instead"
        return None

    @property
    def restless(self) -> str | None:
        """A read that keeps changing while the set is built, so that no build could bring it up to date."""
        found = (read for read in self.changed_reads if self.earlier and _AGAIN in self.earlier.reads[read])
        return next(map(reads.shown, found), None)

    @property
    def lacks(self) -> bool:
        """Whether something that was read is not here at all."""
        return any(self.record.fingerprint.today(read) == reads.ABSENT for read in self.changed_reads)


def _is_database(path: str) -> bool:
    with suppress(OSError, ValueError), open(path, "rb") as file:
        start = file.read(16)
        return start.startswith(b"SQLite format 3") or start[8:12] == b"DUCK"
    return False
