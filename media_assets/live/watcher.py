"""When to build: at once for new and changed files, after a pause for deletions, and now and then for all else."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress

from media_assets.errors import DefinitionError, MediaAssetsError
from media_assets.live.builder import Builder, Listener, SharingBuilder, is_local_folder
from media_assets.live.events import Events, changes
from media_assets.live.scans import Scans
from media_assets.nodes.node import Node
from media_assets.pipeline.planner import is_source
from media_assets.pipeline.project import Project
from media_assets.sources.folder.source import FolderSource
from media_assets.store.store import Store

ROUND_S = 2


class Watcher:
    """With `sensor_is_on`, it shares the work with a sensor, and builds only while that is on."""

    def __init__(
        self, project: Project, store: Store, listener: Listener, sensor_is_on: Callable[[], bool] | None = None
    ) -> None:
        self._store, self._listener, self._sensor_is_on = store, listener, sensor_is_on
        if not any(map(is_local_folder, project.graph.nodes)):
            raise DefinitionError("This pipeline has no local folder to watch. Use `media-assets up`, or a schedule.")
        self._builder = (SharingBuilder if sensor_is_on else Builder)(project, store, listener)
        self._scans = {node: Scans(node, store) for node in self._builder.nodes if is_source(node)}
        self._folders = {node: set[str]() for node in self._scans if is_local_folder(node)}
        """Each with the paths that are yet to be looked at."""
        self.roots = [node.folder.root for node in self._folders]
        self._with_events, self._unread, self._scanned = set[Node](), set(self._scans), dict[Node, Node]()
        self._round_at, self._commit, self._is_on = 0.0, -1, False
        self._code = [code.project.local(file) for code in project.code for file in code.sources()]
        self._loaded = self._stamps(), self._builder.versions()

    @property
    def is_scanning(self) -> bool:
        return any(scans.is_running for scans in self._scans.values())

    def run(self) -> None:
        """Returns when the pipeline has to be loaded again."""
        with closing(self), closing(changes(self.roots, self._listener.trouble)) as all_events:
            for events in all_events:
                if not self.step(events):
                    return

    def close(self) -> None:
        self._builder.close()

    def step(self, events: Events) -> bool:
        """Follow some events, and the scans that have ended. False if the code has changed."""
        if self._stamps() != self._loaded[0]:
            return False
        for node in self._folders:
            self._note(node, events)
        try:
            self._follow_events()
            self._follow_the_store()
            return self._follow_scans()
        except MediaAssetsError as error:  # the store is out of reach
            self._listener.trouble(str(error))
            for scans in self._scans.values():
                scans.soon()
            return True

    def _note(self, node: FolderSource, events: Events) -> None:
        has_events = node.folder.root in events.roots
        if events.has_gap or has_events != (node in self._with_events):
            self._scans[node].soon()
        (self._with_events.add if has_events else self._with_events.discard)(node)
        if self._is_sensors(node):
            self._builder.leave(node)
        elif events.paths and self._is_on:
            root = os.path.realpath(node.folder.root).rstrip("/") + "/"
            self._folders[node].update(path.removeprefix(root) for path in events.paths if path.startswith(root))

    def _is_sensors(self, source: Node) -> bool:
        return self._sensor_is_on is not None and source not in self._with_events

    def _follow_events(self) -> None:
        seen: dict[Node, Node] = {node: copy for node in self._folders if self._is_on and (copy := self._look(node))}
        if seen and self._check_is_on():
            self._builder.build(seen, only_after=True)

    def _look(self, node: FolderSource) -> Node | None:
        """The node that builds from the files that have changed."""
        scans, paths = self._scans[node], self._folders[node]
        is_ready = node not in self._builder.left
        if not paths or node in self._unread or (scans.is_running and not is_ready):
            return None
        self._folders[node], head = set(), self._store.head()
        scan, is_unsure = node.look_at(head, paths)
        if is_unsure and is_ready:
            scans.after_a_pause()
        elif (is_unsure or scan.paths) and not is_ready:
            scans.soon()
        return node.as_seen(head, scan) if scan.paths and is_ready else None

    def _follow_the_store(self) -> None:
        """Uploads, what the sensor's runs have built, and what our own builds have left waiting."""
        if time.monotonic() < self._round_at:
            return
        self._round_at = time.monotonic() + ROUND_S
        if self._check_is_on() and not self._unread and (commit := self._store.head().state.number) != self._commit:
            self._commit = commit
            self._builder.build({}, only_after=False)
            for node in self._builder.left.intersection(self._scans):
                self._scans[node].soon()

    def _follow_scans(self) -> bool:
        """The first build waits for all of them, so that what reads several sources is built once."""
        for node, scans in self._scans.items() if self._is_on else ():
            if self._is_sensors(node):
                self._unread.discard(node)
                self._scanned.pop(node, None)
            elif copy := scans.poll(has_events=node in self._with_events):
                self._scanned[node] = copy
        if self._scanned and self._unread <= self._scanned.keys():
            scanned, self._scanned, self._unread = self._scanned, {}, set()
            if self._builder.versions() != self._loaded[1]:
                return False
            if self._check_is_on():
                self._builder.build(scanned, only_after=False)
        return True

    def _check_is_on(self) -> bool:
        self._is_on = self._sensor_is_on is None or self._sensor_is_on()
        for node, scans in () if self._is_on else self._scans.items():
            self._builder.leave(node)
            scans.soon()
        return self._is_on

    def _stamps(self) -> Collection[int]:
        with suppress(OSError):
            return [os.stat(file).st_mtime_ns for file in self._code]
        return []
