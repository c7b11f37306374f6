"""What a build did."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from media_assets.nodes.node import Node, Outcome
from media_assets.store.documents import Changes
from media_assets.store.head import Head


@dataclass(frozen=True)
class Summary:
    """For one set. `added`, `changed`, `removed` and `total` are in its `unit`.

    `processed` and `reused` count what its function was given, and `failed` is how many of those stand failed now.
    """

    name: str
    added: int
    changed: int
    removed: int
    processed: int
    reused: int
    failed: int
    total: int
    unit: str
    increments: int
    snapshot_reason: str | None
    aborted: bool
    tally: Mapping[str, int]
    """What became of a manifest's rows."""
    note: str | None = None

    @classmethod
    def of(cls, name: str, node: Node, outcomes: Sequence[Outcome], head: Head) -> "Summary":
        changes = sum((outcome.changes.get(name, Changes()) for outcome in outcomes), Changes())
        tally = Counter[str]()
        for outcome in outcomes:
            tally.update(outcome.tally)
        return cls(
            name,
            changes.added,
            changes.changed,
            changes.removed,
            sum(outcome.processed for outcome in outcomes),
            sum(outcome.reused for outcome in outcomes),
            head.failures(name).height if node.lists_failures else 0,
            *node.size(head, name),
            sum(not outcome.aborted for outcome in outcomes),
            next((outcome.snapshot_reason for outcome in outcomes if outcome.snapshot_reason), None),
            any(outcome.aborted for outcome in outcomes),
            dict(tally),
            next((outcome.note for outcome in outcomes if outcome.note), None),
        )

    @property
    def mode(self) -> str:
        if self.aborted and not self.increments:
            return "aborted"
        if self.snapshot_reason:
            return "snapshot"
        return "incremental" if self.increments else "nothing to do"


BuildResult = Mapping[str, Summary]
