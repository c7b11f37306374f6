"""Bringing some paths of a destination into line with a set, touching only what the export wrote itself."""

from collections.abc import Callable, Generator, Iterable, Mapping
from typing import NamedTuple

import polars as pl

from media_assets.exports.folder.destinations import Destination, is_record
from media_assets.exports.folder.files import Files, among
from media_assets.failures import FOREIGN, INVALID, Failure
from media_assets.nodes.node import Proposal, Proposals
from media_assets.sources.fetch.attempts import each
from media_assets.store.documents import Changes
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import CLEARS, KEY

CLAIM: Schema = {"sha256": pl.String(), "settled": pl.Boolean()}
_IN_THE_WAY = Failure("Something that this export did not write is there. Move that away.", FOREIGN)
_RESERVED = Failure("Its name is that of an export's record. Rename it, or leave it out.", INVALID)


class Claims:
    """The hashes that the export may have left at some paths.

    A claim is committed before its file is written, so that after a crash the export still knows its own files.
    """

    def __init__(self, listing: Listing, paths: pl.Series) -> None:
        self._listing, self.paths = listing, paths
        self._rows = claims = listing.get(paths)
        self._claimed, self._settled = set(claims.select(KEY, "sha256").rows()), set(claims.filter("settled")[KEY])
        self.claimed_paths = {path for path, _ in self._claimed}
        self.outcomes: dict[str, str | None] = {}
        """The export's own file that each path is known to hold now, or None."""

    def owns(self, path: str, sha256: str | None) -> bool:
        return (path, sha256) in self._claimed

    def staked(self, writes: Mapping[str, str], deletions: Iterable[str]) -> Listing:
        """A path that is about to change is no longer settled."""
        paths = [*writes, *deletions]
        self._settled.difference_update(paths)
        earlier = self._rows.filter(among(paths)).select(KEY, "sha256")
        return _replacing(self._listing, pl.concat([earlier, _rows(writes)]).unique(), settled=False)

    def settled(self, listing: Listing) -> Listing:
        gone = [path for path, sha256 in self.outcomes.items() if not sha256 and path in self.claimed_paths]
        held = {path: sha256 for path, sha256 in self.outcomes.items() if sha256 and path not in self._settled}
        return _replacing(listing.delete(pl.Series(gone, dtype=pl.String)), _rows(held), settled=True)


def _rows(hashes: Mapping[str, str]) -> pl.DataFrame:
    return pl.DataFrame([list(hashes), list(hashes.values())], {KEY: pl.String, "sha256": pl.String}, orient="col")


def _replacing(listing: Listing, claims: pl.DataFrame, *, settled: bool) -> Listing:
    """With these claims in place of all others at their paths."""
    rows = claims.sort(KEY, "sha256")
    return listing.append(rows.with_columns(pl.col(KEY).is_first_distinct().alias(CLEARS), settled=pl.lit(settled)))


class Exported(NamedTuple):
    changes: Changes
    failures: dict[str, Failure]


def export_files(
    destination: Destination, files: Files, claims: Claims, propose: Callable[[Listing], Proposals]
) -> Generator[Proposal, None, Exported]:
    failures: dict[str, Failure] = {}
    wanted, found = files.hashes(), destination.hashes(claims.paths.to_list(), failures)
    unwanted = [path for path in found if path not in wanted]
    # Where nothing is there, a crash may still have left a draft.
    deletions = [
        path
        for path in unwanted
        if claims.owns(path, found[path]) or (not found[path] and path in claims.claimed_paths)
    ]
    claims.outcomes |= dict.fromkeys(set(unwanted) - set(deletions))
    if deletions:
        yield from propose(claims.staked({}, deletions))
    deleted = each(destination.delete, deletions, failures)
    claims.outcomes |= dict.fromkeys(deleted)
    if deleted:  # what was in a file's way may have gone with them: a folder, or its name in other letter case
        taken = [path for path in wanted if found.get(path) and not claims.owns(path, found[path])]
        found |= destination.hashes(taken, failures)

    writes = {}
    for path in filter(found.__contains__, wanted):
        there = found[path]
        own = there is not None and claims.owns(path, there)
        if is_record(path):
            failures[path] = _RESERVED
        elif there == wanted[path]:
            claims.outcomes[path] = there if own else None  # someone else's equal file serves, and stays theirs
        elif there is None or own:
            writes[path] = wanted[path]
        else:
            claims.outcomes[path], failures[path] = None, _IN_THE_WAY
    each(destination.drop_draft, claims.claimed_paths.intersection(found).difference(writes, deletions), failures)
    if writes:
        yield from propose(claims.staked(writes, deletions))
    written = {}
    try:
        destination.write(files.where(among(writes)), {path for path in writes if found[path]}, failures)
        written = {path: sha256 for path, sha256 in writes.items() if path not in failures}
    finally:
        each(destination.drop_draft, writes.keys() - written, {})
    claims.outcomes |= written

    destination.sync()
    added = sum(not found[path] for path in written)
    return Exported(Changes(added, len(written) - added, sum(bool(found[path]) for path in deleted)), failures)
