"""A plain Dagster asset that writes sets, as a node of the pipeline."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import dagster as dg

from media_assets.errors import DefinitionError
from media_assets.nodes.node import FIRST_BUILD, FORCED, Node, Pending, Proposals, Request
from media_assets.orchestration import unofficial
from media_assets.orchestration.naming import name_of
from media_assets.orchestration.other_assets import Change, last_change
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
        self._keys = {name_of(key): key for key in asset.dependency_keys if key not in asset.keys}
        self.deps = sorted(self._keys)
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
        if request.force or request.rerun:
            return FORCED
        return None if request.automatic else _doubt(self._other_inputs(request.head))

    def pending(self, head: Head) -> Pending:
        others = self._other_inputs(head)
        now = {name: manifest.id for name in self.deps if (manifest := head.manifest(name))}
        now |= {name: change.version for name, change in others.items() if change}
        reason = next(filter(None, (self._why(head, name, now) for name in self.outputs)), None)
        first, token = FIRST_BUILD if reason == FIRST_BUILD else None, repr((self.version, now)) if reason else ""
        return Pending(reason, snapshot_reason=first, note=_doubt(others), token=token)

    def remember(self, write: Write, head: Head, began: float) -> None:
        """Commit with a write what its step has read. An input written since it `began` counts as unread."""
        positions = {
            name: Position(manifest.generation, head.readable()[name], manifest.ledger.stop, manifest.ledger.stop)
            for name in self.deps
            if (manifest := head.manifest(name)) and manifest.committed_at.timestamp() <= began
        }
        seen = {name: each.version for name, each in self._other_inputs(head).items() if each and each.at <= began}
        written = {write.name: write.transaction.id_after(write.name)}
        progress = Progress(self.name, self.version, positions=positions, outputs=written, settings=seen)
        write.transaction.remember(write.name, progress)

    def propose(self, request: Request) -> Proposals:
        raise DefinitionError(f"{self.name} is a plain asset, which only a Dagster run can build. Use ma.build.")

    def _other_inputs(self, head: Head) -> dict[str, Change | None]:
        """Those that are no sets, nor will be. An export has progress and no set."""
        absent = (name for name in self.deps if not head.manifest(name))
        others = (name for name in absent if name not in self.upstream or name in head.pointers.progress)
        return {name: last_change(self._keys[name]) for name in others}

    def _why(self, head: Head, name: str, now: Mapping[str, str]) -> str | None:
        if not (progress := head.progress(name)):
            return None if head.manifest(name) and not now else FIRST_BUILD
        if progress.version != self.version:
            return "its code_version changed"
        read = {each: head.repository.load(at.manifest, Manifest).id for each, at in progress.positions.items()}
        read |= progress.settings
        return next((f"input {each!r} changed" for each in now if now[each] != read.get(each)), None)


def _doubt(others: Mapping[str, Change | None]) -> str | None:
    unknown = (name for name, change in others.items() if not change)
    return next((f"Dagster has no record of input {name!r}, so it may have changed" for name in unknown), None)
