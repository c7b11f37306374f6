"""`manifest_source`: a media set that follows a CSV file of locations and properties."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, Unpack

from media_assets.errors import DefinitionError
from media_assets.nodes.node import (
    NodeOptions,
    Pending,
    Proposals,
    Request,
    check_at_least,
    defined_name,
)
from media_assets.nodes.runner import commit
from media_assets.sources.fetch.downloads import CONCURRENCY
from media_assets.sources.manifest.header import column_name
from media_assets.sources.manifest.load import Load
from media_assets.sources.manifest.options import ManifestOptions
from media_assets.sources.manifest.report import LoadReport
from media_assets.sources.source import Source
from media_assets.sources.state import SourceState
from media_assets.store.head import Head
from media_assets.store.rows.segments import KEY
from media_assets.store.store import Store

_Path = str | os.PathLike[str]


class ManifestSource(Source[Load]):
    technique = "manifest"
    version = "manifest"  # a stamp tells which file it is of, so no option makes one wrong

    def __init__(self, name: str, file: str, options: ManifestOptions, scan_every: float, asset: NodeOptions) -> None:
        super().__init__(name, scan_every, asset, f"Follows the manifest {os.path.basename(file)}.")
        self._file, self._options = file, options

    @property
    def place(self) -> str:
        return self._file

    def load(
        self,
        store: Store | None = None,
        *,
        dry_run: bool = False,
        confirm_delete: bool = False,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> LoadReport:
        """Load the manifest once, outside any pipeline, as an upload. A dry run reads the files and writes nothing."""
        head = (store or Store()).head()
        state = SourceState(head, self.name, self.version, adopts=True, upload=True)
        request = Request(head, confirm_delete=confirm_delete, report=on_progress)
        load = self._survey(state, reread=False)
        with closing(load.follow(state, request, dry_run=dry_run)) as proposals:
            for proposal in proposals:
                commit(proposal)
        return LoadReport.of(load.entries, load.notes)

    def _state(self, head: Head) -> SourceState:
        return SourceState(head, self.name, self.version, adopts=True)

    def _survey(self, state: SourceState, *, reread: bool) -> Load:
        return Load(self.name, self._file, self._options, state, self._choose, reread=reread)

    def _waiting(self, state: SourceState, survey: Load) -> Pending:
        reported = set(state.failures.get().select(KEY, "error").rows())
        news = reported ^ {(key, failure.error) for key, failure in survey.failures.items()}
        unread, updates, gone = len(survey.unread), len(survey.updates), survey.gone.len()
        note = " ".join(survey.notes) or None
        if not (unread or updates or gone or news):
            return Pending(note=note)
        work = (
            [(path, row.stamp) for path, (row, _) in survey.unread.items()],
            [verdict for _, _, verdict in survey.updates],
            survey.gone.to_list(),
            sorted(survey.bad.items()),
        )
        return Pending(
            f"{unread:,} files are to be read, {updates:,} rows update an item, {gone:,} are gone and "
            f"{len(survey.bad):,} are bad",
            unread + updates + gone,
            note=note,
            token=hashlib.sha256(ascii(work).encode()).hexdigest()[:16],
        )

    def _follow(self, state: SourceState, survey: Load, request: Request) -> Proposals:
        return survey.follow(state, request)


def manifest_source(
    name: str,
    manifest: _Path,
    *,
    prune: bool = False,
    allow_folders: _Path | Sequence[_Path] = (),
    allow_hosts: str | Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    max_bytes: int = 2 << 30,
    timeout: float = 30,
    concurrency: int = CONCURRENCY,
    storage_options: Mapping[str, Any] | None = None,
    scan_every: float = 300,
    **asset: Unpack[NodeOptions],
) -> ManifestSource:
    """A media set that follows a CSV file: one column says where each file is, and the others become its metadata.

    `prune` deletes the items that no row names. The manifest reads only within its own folder and from public
    addresses, besides `allow_folders` and `allow_hosts`. `types`, `decimal` and `encoding` settle what the file leaves
    open. `max_bytes` and `concurrency` bound downloads, `timeout` is for HTTP, and `storage_options` go to s3fs or
    gcsfs.
    """
    name, file = defined_name(name), os.fspath(manifest)
    if not file or "://" in file:
        raise DefinitionError(f"{name}: a manifest must be a local file. Download it, and give its path.")
    folders = [allow_folders] if isinstance(allow_folders, str | os.PathLike) else allow_folders
    options = ManifestOptions(
        prune,
        [os.path.abspath(os.path.expanduser(folder)) for folder in folders],
        [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts,
        {column_name(column): kind for column, kind in (types or {}).items()},
        decimal,
        encoding,
        max_bytes,
        timeout,
        concurrency,
        storage_options or {},
    )
    options.check(name)
    check_at_least(0, name, whole=False, scan_every=scan_every)
    return ManifestSource(name, os.path.abspath(os.path.expanduser(file)), options, scan_every, asset)
