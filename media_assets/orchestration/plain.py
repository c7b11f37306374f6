"""A plain Dagster asset that writes sets, as a node of the pipeline."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import dagster as dg

from media_assets.errors import DefinitionError
from media_assets.nodes.node import FIRST_BUILD, FORCED, Node, Pending, Proposals, Request
from media_assets.orchestration import unofficial
from media_assets.orchestration.naming import name_of
from media_assets.store.documents import Kind, Manifest, Position, Progress
from media_assets.store.head import Head
from media_assets.store.transaction import Write

AUTOMATIC_TAG = "media_assets/automatic"


class PlainAsset(Node):
    """`others` define what it depends on, of which `sets` are known to be in the store."""

    technique = "plain"

    def __init__(
        self, asset: dg.AssetsDefinition, outputs: Mapping[str, Kind], sets: Collection[str], others: Sequence[Any]
    ) -> None:
        specs = [spec for spec in unofficial.specs_of(asset) if name_of(spec.key) in outputs]
        self.asset, self.others = asset, others
        self.deps = sorted({name_of(key) for key in asset.dependency_keys if key not in asset.keys})
        self.is_automatic = any(spec.tags.get(AUTOMATIC_TAG) == "true" for spec in specs)
        self._version = specs[0].code_version or "none"
        upstream = dict.fromkeys(name for name in self.deps if name in sets)
        super().__init__(next(iter(outputs)), upstream, outputs, {}, specs[0].description)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlainAsset) and self.asset is other.asset

    def __hash__(self) -> int:
        return id(self.asset)

    @property
    def version(self) -> str:
        return self._version

    @property
    def writes_outside(self) -> bool:
        """For all we know, and so no preview runs it."""
        return True

    def forced_reason(self, request: Request) -> str | None:
        return FORCED if request.force or request.rerun else None

    def pending(self, head: Head) -> Pending:
        now = {name: manifest.id for name in self.deps if (manifest := head.manifest(name))}
        reason = next(filter(None, (self._why(head, name, now) for name in self.outputs)), None)
        first = FIRST_BUILD if reason == FIRST_BUILD else None
        return Pending(reason, snapshot_reason=first, token=repr((self.version, now)) if reason else "")

    def remember(self, write: Write, head: Head, began: float) -> None:
        """Commit with a write what its step has read. An input written since it `began` counts as unread."""
        positions = {
            name: Position(manifest.generation, head.readable()[name], manifest.ledger.stop, manifest.ledger.stop)
            for name in self.deps
            if (manifest := head.manifest(name)) and manifest.committed_at.timestamp() <= began
        }
        written = {write.name: write.transaction.id_after(write.name)}
        write.transaction.remember(write.name, Progress(self.name, self.version, positions=positions, outputs=written))

    def propose(self, request: Request) -> Proposals:
        raise DefinitionError(f"{self.name} is a plain asset, which only a Dagster run can build. Use ma.build.")

    def _why(self, head: Head, name: str, now: Mapping[str, str]) -> str | None:
        if not (progress := head.progress(name)):
            return None if head.manifest(name) and not now else FIRST_BUILD
        if progress.version != self.version:
            return "its code_version changed"
        read = {each: head.repository.load(at.manifest, Manifest).id for each, at in progress.positions.items()}
        return next((f"input {each!r} changed" for each in now if now[each] != read.get(each)), None)
