"""Taking what workers have read into the record of a version."""

from collections.abc import Iterable
from typing import NamedTuple

from media_assets.errors import BuildError, ConflictError
from media_assets.versioning import reads
from media_assets.versioning.handover import Supplies
from media_assets.versioning.version import Record
from media_assets.versioning.watching import Reads


class UnsuppliedError(ConflictError, BuildError):
    """A worker on a cluster read something that was not known in time to be sent. The next try sends it."""


class Observation(NamedTuple):
    owner: str
    record: Record
    supplies: Supplies | None = None
    """What was sent, if the workers are on a cluster."""

    def take(self, reports: Iterable[Reads]) -> None:
        """Call it before using the outcomes that came after these reports."""
        record, differing = self.record, []
        for read, found in () if record.fingerprint.is_pinned else (each for report in reports for each in report):
            is_mark = found in (reads.WRITTEN, reads.UNSTEADY) or reads.WRITTEN in record.reads.get(read, ())
            if self.supplies and not is_mark and found != record.fingerprint.today(read):
                differing.append(read)
                record.note(read)
            else:
                record.note(read, found)
        for read in differing if self.supplies else ():
            project = record.fingerprint.project
            is_late = not self.supplies.has(read, project) and Supplies.can_send(read, project)  # type: ignore[union-attr]
            raise (UnsuppliedError if is_late else BuildError)(
                f"{self.owner}: {reads.shown(read)} differs on a node of the Ray cluster, so workers would give other "
                "results than were planned. Give every node and this process the same one, or pin version=."
            )
