"""When to build: at once for new and changed files, after a pause for deletions, and now and then for all else."""

import os
import time
from collections.abc import Iterable
from contextlib import closing, suppress

from media_assets.errors import DefinitionError
from media_assets.live import events
from media_assets.live.builder import Builder, Listener
from media_assets.nodes.node import Node
from media_assets.pipeline.project import Project
from media_assets.sources.folder.local import LocalFolder
from media_assets.sources.folder.source import FolderSource
from media_assets.sources.source import Source
from media_assets.store.store import Store

QUIET_S = 2
_IDLE_SHARE, _LONGEST_REST_S = 0.005, 600


class Watcher:
    def __init__(self, project: Project, store: Store, listener: Listener) -> None:
        self._store, self._listener, self.builder = store, listener, Builder(project, store, listener)
        self._sources = [node for node in self.builder.nodes if isinstance(node, Source)]
        self._folders = [
            node for node in self._sources if isinstance(node, FolderSource) and isinstance(node.folder, LocalFolder)
        ]
        if not self._folders:
            raise DefinitionError("This pipeline has no local folder to watch. Use `media-assets up`, or a schedule.")
        self.roots = [node.folder.root for node in self._folders]
        self._scan_at: dict[Node, float] = dict.fromkeys(self._sources, 0)
        self._scanned_at: dict[Node, float] = {}
        self._code = [code.project.local(file) for code in project.code for file in code.sources()]
        self._loaded = self._stamps(), self.builder.versions()

    def run(self) -> None:
        """Returns when the pipeline has to be loaded again."""
        with closing(self.builder.pools):
            for paths in events.changes(self.roots, self._listener.trouble):
                if not self.step(paths):
                    return

    def step(self, paths: Iterable[str]) -> bool:
        """Follow some changed paths, and make the scans that are due. False if the code has changed."""
        if self._stamps() != self._loaded[0]:
            return False
        if seen := self._seen(set(paths)):
            self.builder.build(seen, only_after=True)
        if due := [node for node, moment in self._scan_at.items() if moment <= time.monotonic()]:
            if self.builder.versions() != self._loaded[1]:
                return False
            self._scan(due)
        return True

    def _seen(self, paths: set[str]) -> dict[Node, Node]:
        seen: dict[Node, Node] = {}
        for node in (node for node in self._folders if paths and node in self._scanned_at):
            root = os.path.realpath(node.folder.root).rstrip("/") + "/"
            inside = [path.removeprefix(root) for path in paths if path.startswith(root)]
            scan, is_unsure = node.look_at(self._store.head(), inside)
            if is_unsure:  # but deletions that never pause do not put the scan off for ever
                self._scan_at[node] = min(time.monotonic(), self._scanned_at[node] + _LONGEST_REST_S) + QUIET_S
            if scan.paths:
                seen[node] = node.live(scan)
        return seen

    def _scan(self, due: list[Node]) -> None:
        began = time.process_time()
        sources = {node: node.live(None) if isinstance(node, FolderSource) else node for node in due}
        self.builder.build(sources, only_after=False)
        rest_s = min((time.process_time() - began) / _IDLE_SHARE, _LONGEST_REST_S)
        for node in due:
            self._scanned_at[node] = now = time.monotonic()
            self._scan_at[node] = now + max(node.scan_every or 0, rest_s if node in self._folders else 0)

    def _stamps(self) -> list[int]:
        with suppress(OSError):
            return [os.stat(file).st_mtime_ns for file in self._code]
        return []
