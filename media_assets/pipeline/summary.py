"""What a build did."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from media_assets.nodes.node import Node, Outcome
from media_assets.store.documents import Changes
from media_assets.store.head import Head


@dataclass(frozen=True)
class Summary:
    """For one set. `processed` and `reused` count input items; `failed` is how many stand failed now."""

    name: str
    added: int
    changed: int
    removed: int
    processed: int
    reused: int
    failed: int
    total: int
    increments: int
    snapshot_reason: str | None
    aborted: bool
    tally: Mapping[str, int]
    """What became of a manifest's rows."""
    note: str | None = None

    @classmethod
    def of(cls, name: str, node: Node, outcomes: Sequence[Outcome], head: Head) -> "Summary":
        changes = sum((outcome.changes.get(name, Changes()) for outcome in outcomes), Changes())
        manifest, tally = head.manifest(name), Counter[str]()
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
            manifest.count if manifest else 0,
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
