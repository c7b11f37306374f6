"""Letting a new version stand for what a per-item set already holds: on the user's word, or after a spot check."""

from msgspec.structs import replace

from media_assets.nodes.node import Outcome, Proposal, Proposals, Request
from media_assets.store.documents import RECORDS
from media_assets.store.head import Head
from media_assets.store.transaction import Transaction
from media_assets.transforms.per_item.base import PerItemBase
from media_assets.transforms.per_item.inputs.dependencies import Dependencies
from media_assets.transforms.per_item.inputs.subjects import Subjects
from media_assets.transforms.per_item.reconcile import RECORD
from media_assets.transforms.per_item.resolver import Resolver
from media_assets.transforms.per_item.results import ResultCache
from media_assets.transforms.per_item.spot_check import SpotCheck
from media_assets.versioning import reads
from media_assets.versioning.version import Version


def needs_check(node: PerItemBase, head: Head, version: Version) -> bool:
    published = node.published(head)
    if not (version.is_upgrade and published and published.producer == node.name):
        return False
    is_recomputing = published.staged is not None and published.staged.version != published.version
    is_refuted = f"{reads.REFUTED}:{published.version}" in version.record.reads
    return not (is_recomputing or is_refuted) and all(map(head.manifest, node.upstream))


def check(node: PerItemBase, request: Request, version: Version, subjects: Subjects) -> Proposals:
    head, published = request.head, node.published(request.head)
    assert published
    dependencies = Dependencies(head, node.lookups)
    old = ResultCache(
        published.version, subjects, dependencies, published.items.accepted, decoders=node.decoders(version, subjects)
    )
    version.record.begin()
    with node.workers(request, version) as (pool, observation):
        resolver = Resolver(head, pool, node.collector, lambda done: None, None, observation, request.budget)
        spot_check = SpotCheck(
            node.name, resolver, old, ResultCache(version.id, subjects, dependencies, decoders=old.decoders)
        )
        passes = spot_check.passes(head.repository.listing(published.ledgers.get(RECORDS), RECORD), subjects)
    verdict = "the set was adopted after a spot check" if passes else "a spot check did not find the same results"
    outcome = Outcome(processed=resolver.calls, note=f"{version.why}, and {verdict}")
    if passes:
        yield adoption(node, head, version, outcome)
    else:
        version.record.note(f"{reads.REFUTED}:{published.version}")
        version.record.save(head)
        yield Proposal(Transaction(head), outcome)


def adoption(node: PerItemBase, head: Head, version: Version, outcome: Outcome | None = None) -> Proposal:
    published = node.published(head)
    assert published and version.earlier
    version.record.adopt(version.earlier)
    version.record.save(head)
    accepted = (published.version, *(each for each in published.items.accepted if each != version.id))
    items = replace(published.items, accepted=accepted, is_upgraded=version.is_upgrade or published.items.is_upgraded)
    # A version with no basis may stand for several functions, whose kept results cannot be told apart.
    others = (each for each in map(head.progress, head.pointers.progress) if each and each.producer != node.name)
    if not published.basis and any(published.version in (each.version, each.items.shared) for each in others):
        items = replace(items, accepted=(), shared=published.version)
    adopted = replace(published, version=version.id, code=version.id, basis=version.basis, items=items, staged=None)
    return Proposal(Transaction(head), outcome, progress={node.name: adopted})
