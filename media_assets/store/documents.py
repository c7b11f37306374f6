"""The JSON documents that a store is made of. All are immutable; docs/format.md describes the layout."""

from datetime import datetime
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from media_assets.errors import StoreError

FORMAT = 2
FEATURES: frozenset[str] = frozenset()
"""The additions to the format that this release understands."""
FAILURES, RECORDS = "failures", "records"
"""The ledgers of a producer's failed items, and of the inputs from which a per-item transform has results."""
MEMBERS = "members"
"""The ledger, and its column, that lists the input's keys in each group."""
READ, READ_SETS = "read", "columns"
"""A record's hash of the columns that were read, and what stands for a hash in the entries that say which those are."""
Kind = Literal["media_set", "table"]
WriteMode = Literal["modify", "replace"]
Moment = Annotated[datetime, msgspec.Meta(tz=True)]


class Sieve(Struct, frozen=True):
    """The bytes of a segment's file that tell which keys it may hold."""

    start: int
    stop: int
    crc32: int


class Segment(Struct, frozen=True, omit_defaults=True):
    """A Parquet file sorted by key, with what is needed to skip it unread. In an index, it may stand for a bundle."""

    location: str
    rows: int
    size: int
    first_key: str | None
    last_key: str | None
    start: int = 0
    stop: int = 0
    clears: bool = False
    sieve: Sieve | None = None
    fine_sieve: Sieve | None = None
    weight: int = 0
    """The bytes that its rows take in memory."""
    key_count: int = 0
    has_results: bool = False
    """Some of its rows have the id of the cached result that they are."""


class Bundle(Struct, frozen=True):
    """Segments that a log entry names all at once, so that it stays small."""

    segments: tuple[Segment, ...]


class Ledger(Struct, frozen=True):
    """A sequence of rows, oldest segment first. `key` names the columns by which a table's rows are known."""

    schema: str
    segments: tuple[Segment, ...] = ()
    stop: int = 0
    key: tuple[str, ...] = ()


class Changes(Struct, frozen=True):
    added: int = 0
    changed: int = 0
    removed: int = 0

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(self.added + other.added, self.changed + other.changed, self.removed + other.removed)

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


class Provenance(Struct, frozen=True, omit_defaults=True):
    """What made a version of a set. `inputs` has the version of each set that was read or looked in."""

    code_version: str | None = None
    inputs: dict[str, int] = {}
    run_id: str | None = None
    git_commit: str | None = None


class Manifest(Struct, frozen=True):
    """One version of a set. `generation` changes on a replace; `writers` are the producers since then."""

    id: str
    version: int
    generation: str
    parent: str | None
    kind: Kind
    transactionless: bool
    committed_at: Moment
    mode: WriteMode
    producer: str | None
    writers: tuple[str | None, ...]
    changes: Changes
    count: int
    ledger: Ledger
    provenance: Provenance = Provenance()


class Position(Struct, frozen=True, omit_defaults=True):
    """How far an input was read: up to row `stop` of the manifest at `manifest`.

    `seen` passes `stop` while a snapshot reads again what an earlier build had read.
    """

    generation: str
    manifest: str
    stop: int
    seen: int
    files: dict[str, str] = {}
    """For a table outside the store: a stamp of each file read."""


class Basis(Struct, frozen=True):
    """What a transform's version was worked out from. `parts` has a digest for each name that the code reaches."""

    code: str
    parts: dict[str, str]
    runtime: dict[str, str]


class LookupMark(Struct, frozen=True, array_like=True):
    """A set that is looked up, in enough detail to tell later what has changed since."""

    manifest_id: str
    layout: str
    stop: int
    failures: str = ""


class ItemProgress(Struct, frozen=True, omit_defaults=True):
    shapes: dict[str, int] = {}
    """How many results have each set of columns and types."""
    lookups: dict[str, LookupMark] = {}
    accepted: tuple[str, ...] = ()
    """Earlier versions whose results count as this one's."""
    shared: str = ""
    """An earlier version that stood for several functions, so that its results count for none."""
    since: int = 0
    """Results from before this time are not used, because a build was forced."""
    is_light: bool = False
    call_s: float = 0
    """The seconds by which a call last lengthened a build."""
    looks_in: dict[str, str] = {}
    """The set of each lookup."""
    looks_by: dict[str, str] = {}
    """The column of each lookup that does not go by its set's key."""
    mixes_keys: bool = False
    """Its results are made of groups, and do not have their input's keys."""
    is_upgraded: bool = False
    """What runs the code has changed, which may have cured its failures."""


class SourceProgress(Struct, frozen=True, omit_defaults=True):
    place: str = ""
    """Its folder or manifest."""
    is_expendable: bool = False
    matched: str | None = None
    """An `include` that has taken files, and so is no slip when it takes none."""
    formats: int = 0
    """The revision of the list of formats by which its files were typed."""


class ExportProgress(Struct, frozen=True, omit_defaults=True):
    destination: str = ""
    from_store: str = ""
    """The destination, relative to the store."""
    checks_all: bool = False
    record: tuple[str, str] | None = None
    """The name and digest of its record at the destination."""


class Progress(Struct, frozen=True, omit_defaults=True):
    """What a node remembers between builds. `staged` is a rebuild that readers do not see yet."""

    producer: str
    version: str
    code: str = ""
    snapshots: int = 0
    series: str = ""
    increments: int = 0
    positions: dict[str, Position] = {}
    outputs: dict[str, str | None] = {}
    ledgers: dict[str, Ledger] = {}
    settings: dict[str, str] = {}
    """Named things besides the version whose change needs a snapshot."""
    replaces: tuple[str, ...] = ()
    """The outputs that a staged rebuild will replace, rather than modify."""
    writes_outside: bool = False
    items: ItemProgress = ItemProgress()
    source: SourceProgress = SourceProgress()
    export: ExportProgress = ExportProgress()
    staged: "Progress | None" = None
    basis: Basis | None = None
    edits: str = ""
    """What changed in its code since its last snapshot, so that its outputs come from several versions."""
    former_inputs: tuple[str, ...] = ()
    """The sets that it once read and no longer does, of which its outputs' history may hold something."""


class Branch(Struct, frozen=True, omit_defaults=True):
    """Where each manifest and progress document is. `incarnation` counts deletions of a branch of this name."""

    sets: dict[str, str] = {}
    progress: dict[str, str] = {}
    forked: bool = False
    incarnation: int = 0

    @property
    def is_in_use(self) -> bool:
        return bool(self.sets or self.progress or self.forked)


class Tag(Struct, frozen=True):
    """All that one branch could read at one moment. `code_versions` has the version of the code behind each set."""

    created_at: Moment
    branch: str
    git_commit: str | None
    code_versions: dict[str, str]
    pointers: Branch


class Sweep(Struct, frozen=True, omit_defaults=True):
    """A garbage collection under way. `location` lists what it proposes to remove or, once `final`, is removing."""

    location: str
    final: bool = False
    settled: dict[str, int] = {}
    """How many of each index's first segments it is rewriting, which writers leave alone."""

    @property
    def names(self) -> Segment:
        """Its list of locations and hashes: one file, or a bundle."""
        return Segment(self.location, 0, 0, "", "~")


class State(Struct, frozen=True):
    """One log entry: the whole store at one moment."""

    format: int = FORMAT
    features: tuple[str, ...] = ()
    number: int = 0
    transaction: str = ""
    committed_at: Moment | None = None
    branches: dict[str, Branch] = {}
    tags: dict[str, str] = {}
    """Where each tag's document is."""
    indexes: dict[str, tuple[Segment, ...]] = {}
    sweep: Sweep | None = None
    epoch: int = 0
    """Counts changes of `sweep`."""
    collections: int = 0
    oldest: int = 0
    """What earlier entries name may have been collected, and they may have been emptied."""
    forgotten: tuple[str, ...] = ()
    """The collected manifests that kept ones name as their parent."""
    erased: tuple[str, ...] = ()
    """The hashes that an unfinished purge is erasing."""

    def with_sweep(self, sweep: Sweep | None) -> "State":
        return replace(self, sweep=sweep, epoch=self.epoch + 1)


class Versioned(Struct):
    format: int
    features: frozenset[str] = frozenset()


_Document = TypeVar("_Document", bound=Struct)


def parse(data: bytes, kind: type[_Document], url: str) -> _Document:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise StoreError(f"{url} is damaged: {error}. Restore that file from a backup.") from error
