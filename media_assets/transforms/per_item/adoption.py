"""Letting a new version stand for what a per-item set already holds: on the user's word, or after a spot check."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from media_assets.errors import ConflictError
from media_assets.nodes.node import Outcome, Request
from media_assets.store.head import Head
from media_assets.store.transaction import Transaction
from media_assets.transforms.per_item.build import ACCEPTED, UPGRADED
from media_assets.transforms.per_item.dependencies import RECORDS, Dependencies
from media_assets.transforms.per_item.reconcile import RECORD
from media_assets.transforms.per_item.resolver import Resolver
from media_assets.transforms.per_item.results import ResultCache
from media_assets.transforms.per_item.spot_check import SpotCheck
from media_assets.versioning import reads
from media_assets.versioning.version import Version

if TYPE_CHECKING:
    from media_assets.transforms.per_item.node import PerItem

_SHARED = "shared"


def needs_check(node: "PerItem[..., Any]", head: Head, version: Version) -> bool:
    published = node.published(head)
    if not (version.is_upgrade and published and published.producer == node.name):
        return False
    is_recomputing = published.staged is not None and published.staged.version != published.version
    is_refuted = f"{reads.REFUTED}:{published.version}" in version.record.reads
    return not (is_recomputing or is_refuted) and all(map(head.manifest, node.upstream))


def check(node: "PerItem[..., Any]", request: Request, version: Version) -> Outcome:
    head, published = request.head, node.published(request.head)
    source = head.manifest(node.inputs["items"].name)
    assert published and source
    dependencies, is_table = Dependencies(head, node.lookups), source.kind == "table"
    decoders = node.decoders(version, is_table=is_table)
    old = ResultCache(published.version, dependencies, published.notes.get(ACCEPTED, ()), decoders=decoders)
    version.record.begin()
    with node.workers(request, version) as (pool, observation):
        resolver = Resolver(head, pool, node.destination, request.commit, lambda done: None, None, observation)
        records = head.repository.listing(published.ledgers.get(RECORDS), RECORD)
        spot_check = SpotCheck(node.name, resolver, old, ResultCache(version.id, dependencies, decoders=decoders))
        passes = spot_check.passes(records, head.repository.listing(source.ledger), is_table)
    if passes:
        with suppress(ConflictError):  # another build got there first
            adopt(node, head, version, request.commit)
    else:
        version.record.note(f"{reads.REFUTED}:{published.version}")
        version.record.save(head, request.commit)
    verdict = "the set was adopted after a spot check" if passes else "a spot check did not find the same results"
    return Outcome(processed=resolver.calls, note=f"{version.why}, and {verdict}")


def adopt(node: "PerItem[..., Any]", head: Head, version: Version, commit: Callable[[Transaction], None]) -> None:
    published = node.published(head)
    assert published and version.earlier
    version.record.adopt(version.earlier)
    earlier = [published.version, *(each for each in published.notes.get(ACCEPTED, []) if each != version.id)]
    notes: dict[str, Any] = {ACCEPTED: earlier}
    # A version with no basis may stand for several functions, whose kept results cannot be told apart.
    others = (each for each in map(head.progress, head.pointers.progress) if each and each.producer != node.name)
    if not published.basis and any(published.version in (each.version, each.notes.get(_SHARED)) for each in others):
        notes = {ACCEPTED: [], _SHARED: published.version}
    notes[UPGRADED] = version.is_upgrade or published.notes.get(UPGRADED, False)
    adopted = replace(
        published, version=version.id, code=version.id, basis=version.basis, notes=published.notes | notes, staged=None
    )
    node.remember(transaction := Transaction(head), adopted)
    with version.record.saving(transaction):
        commit(transaction)
