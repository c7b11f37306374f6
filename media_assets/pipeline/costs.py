"""What each step of a plan will cost, in calls of the user's function and in time."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from media_assets.errors import MediaAssetsError
from media_assets.nodes.node import Calls, Node, Pending, Request
from media_assets.sources.source import Source
from media_assets.store.documents import RECORDS
from media_assets.store.head import Head
from media_assets.transforms.engine import Engine
from media_assets.transforms.per_item.groups import PerGroup
from media_assets.transforms.per_item.node import PerItem


class Written(NamedTuple):
    """How many items or rows a step writes or deletes. None is for what cannot be known."""

    most: int | None
    likely: int | None


class Costs:
    """Give it the steps that run, in the order of the build."""

    def __init__(self, head: Head) -> None:
        self._head = head
        self._written: dict[str, Written] = {}
        self._versions: set[str] = set()

    def of(self, node: Node, request: Request, pending: Pending) -> tuple[Calls, float | None]:
        """Its calls, and the seconds that they would take at the pace of the last ones."""
        is_settled = not any(name in self._written for name in node.upstream)
        calls = Calls()
        if all(map(self._head.manifest, node.upstream)):
            with suppress(MediaAssetsError):  # its build will stop at the same error
                calls = node.calls(request, pending)
        if isinstance(node, PerItem):
            calls = self._per_item(node, calls, is_settled)
        elif isinstance(node, Engine) and not is_settled:
            calls = Calls(0, None if node.batched else 1, calls.likely or 1)
        self._written |= {name: self._writes(node, name, pending, calls) for name in node.outputs}
        pace = progress.items.call_s if (progress := self._head.progress(node.assets[0])) else 0
        return calls, 0 if calls.likely == 0 else calls.likely * pace if calls.likely and pace else None

    def _per_item(self, node: PerItem[..., object], own: Calls, is_settled: bool) -> Calls:
        version = node.version_on(self._head).id
        is_shared = version in self._versions  # with a transform that runs before it, and may leave it results
        self._versions.add(version)
        new = self._written.get(node.reader.name, Written(0, 0))
        # A member that moves changes two groups. A change in a lookup may reach every item.
        most = [own.most, new.most, new.most if isinstance(node, PerGroup) else 0]
        if any(source.name in self._written for source, _ in node.lookups.values()):
            with suppress(MediaAssetsError):  # it is not there yet
                most[0] = node.reader.contents(self._head).size
        likely = _sum([own.likely, self._scaled(new.likely, self._inputs(node), self._count(node.reader.name))])
        highest = _sum(most)
        return Calls(
            own.least if is_settled and not is_shared else 0, highest, likely and min(likely, highest or likely)
        )

    def _writes(self, node: Node, name: str, pending: Pending, calls: Calls) -> Written:
        if isinstance(node, Source):
            return Written(pending.items, pending.items)
        if (manifest := self._head.manifest(name)) is None:
            return Written(None, None)
        if isinstance(node, PerItem):
            return Written(None, self._scaled(calls.likely, manifest.count, self._inputs(node)))
        return Written(None, manifest.changes.added + manifest.changes.changed)

    def _inputs(self, node: Node) -> int | None:
        """From how many it has results."""
        progress = self._head.progress(node.assets[0])
        return sum(progress.items.shapes.values()) if progress and RECORDS in progress.ledgers else None

    def _count(self, name: str) -> int | None:
        return manifest.count if (manifest := self._head.manifest(name)) else None

    @staticmethod
    def _scaled(count: int | None, part: int | None, whole: int | None) -> int | None:
        return -(-count * part // whole) if count and part is not None and whole else count


def _sum(counts: Iterable[int | None]) -> int | None:
    known = list(counts)
    return None if None in known else sum(filter(None, known))
