"""The one loop that commits what nodes propose, and starts again when another writer gets there first."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cache

import msgspec

from media_assets.errors import ConflictError
from media_assets.git import git_commit
from media_assets.nodes.node import Node, Outcome, Proposal, Request
from media_assets.nodes.turns import turn
from media_assets.store.documents import Provenance
from media_assets.store.rows.listing import Listing
from media_assets.store.transaction import Apply, Write

_MAX_CONFLICTS = 10


def run(node: Node, request: Request) -> Generator[Outcome, None, None]:
    """Each step of the iterator commits one increment."""
    with turn(request.head, node.name, request.on_wait):
        yield from _run(node, replace(request, head=request.head.refreshed()))


def _run(node: Node, request: Request) -> Generator[Outcome, None, None]:
    conflicts, commit_id = 0, cache(git_commit)
    while node.runs_on(request.head.branch):
        try:
            with closing(node.propose(request)) as proposals:
                for proposal in proposals:
                    if proposal.writes:
                        proposal.transaction.provenance = _provenance(node, proposal, request.run_id, commit_id())
                    outcome = commit(proposal, request.apply)
                    request = replace(request, head=proposal.transaction.head)
                    if proposal.progress and outcome:
                        request, conflicts = replace(request, resumed=True), 0
                    if outcome:
                        yield outcome
            return
        except ConflictError:
            # Usually another build of this node won, and there is less left to do.
            before, head = request.head.pointers.progress, request.head.refreshed()
            is_overtaken = any(head.pointers.progress.get(name) != before.get(name) for name in node.assets)
            if (conflicts := 0 if is_overtaken else conflicts + 1) >= _MAX_CONFLICTS:
                raise
            request = replace(request, head=head, rerun=False)


def _provenance(node: Node, proposal: Proposal, run_id: str | None, commit_id: str | None) -> Provenance:
    inputs = {
        name: manifest.version for name in node.upstream if (manifest := proposal.transaction.head.manifest(name))
    }
    return Provenance(next((each.code or None for each in proposal.progress.values()), None), inputs, run_id, commit_id)


def commit(proposal: Proposal, apply: Apply = Write.apply) -> Outcome | None:
    """All its writes and its progress, together or not at all."""
    transaction, outcome = proposal.transaction, proposal.outcome
    with ThreadPoolExecutor(1) as saver:
        saved = saver.map(Listing.save, proposal.ledgers.values())
        for write in proposal.writes:
            write.apply_through(apply)
        ledgers = dict(zip(proposal.ledgers, saved, strict=True))
    written = {write.name: transaction.id_after(write.name) for write in proposal.writes}
    for key, known in proposal.progress.items():
        progress = msgspec.structs.replace(known, outputs=known.outputs | written, ledgers=known.ledgers | ledgers)
        transaction.remember(key, progress)
    if proposal.is_routine and transaction.is_empty:
        return None
    transaction.commit()
    return outcome and replace(outcome, changes={**outcome.changes, **transaction.changes})
