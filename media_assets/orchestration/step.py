"""One node's step in a Dagster run."""

from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import dagster as dg

from media_assets.errors import MediaAssetsError
from media_assets.nodes.node import Node, Outcome, Pending, Request
from media_assets.nodes.partition_keys import PartitionKey
from media_assets.nodes.runner import run
from media_assets.orchestration import io_managers, naming
from media_assets.orchestration.automation import launches
from media_assets.orchestration.resources import RUN, Run
from media_assets.orchestration.scope import RunScope
from media_assets.orchestration.ui import display, partitions
from media_assets.orchestration.ui.progress import ProgressLog
from media_assets.orchestration.ui.records import DATA_VERSION, Records, own_tags
from media_assets.pipeline.graph import reach
from media_assets.pipeline.planner import is_source, reason_to_pass_over, request_for, what_waits
from media_assets.pipeline.summary import Summary


class NodeStep:
    """`selected` is the run's selection, and `partition` the increment that the run is for."""

    def __init__(
        self,
        node: Node,
        context: dg.OpExecutionContext,
        selected: Collection[dg.AssetKey],
        partition: str | None = None,
    ) -> None:
        self._node, self._context, self._partition = node, context, partition
        self._run: Run = getattr(context.resources, RUN)
        self._graph, self._store = self._run.project.graph, self._run.store
        self._selected = frozenset(selected)
        self._outcomes: list[Outcome] = []
        self._passed_over: str | None = None

    def events(self, outputs: Collection[dg.AssetKey] = ()) -> Iterator[dg.MaterializeResult[None]]:
        """Build, then yield the sets in `outputs`. The node's others, which committed with them, are only logged."""
        try:
            self._build()
        except Exception as error:
            self._fail(error)
            raise
        except BaseException:
            self._run.watcher.interrupted = True
            raise
        node, head, watcher = self._node, self._store.head(), self._run.watcher
        # A source's scan is too dear to repeat.
        pending = what_waits(node, head) if watcher.recorded and not is_source(node) else Pending()
        for name in node.assets:
            key, summary = naming.asset_key(name), Summary.of(name, node, self._outcomes, head)
            if not self._passed_over:
                watcher.summaries[name] = summary
            if node.outputs and head.manifest(name) is None:
                continue  # it does not exist, so Dagster is right to skip what reads it
            tags = own_tags(node, name, head, pending)
            if key in outputs and (not self._passed_over or self._is_awaited()):
                metadata = self._metadata(summary, pending) if watcher.recorded else {}
                version = dg.DataVersion(tags.pop(DATA_VERSION))
                yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=version, tags=tags)
            elif summary.increments and watcher.recorded:
                records = Records(self._context.instance, self._graph, [node])
                self._context.log_event(records.materialization(name, tags, self._metadata(summary, pending)))

    def check(self) -> Iterator[Any]:
        """What an `AssetCheckResult` stands for, less its query for the materialization, which is this run's."""
        if self._context.selected_asset_check_keys:
            yield dg.Output(None, naming.FAILURES_CHECK)
            yield display.failures_check(self._store.head(), self._node.assets[0])

    @property
    def _scope(self) -> RunScope:
        run, context, selected = self._run, self._context, self._selected
        if selected not in run.scopes:
            run.scopes[selected] = RunScope(
                context.instance,
                self._graph,
                run.settings.goal(),
                selected,
                whole_job=context.job_name in launches.JOBS and not context.run.asset_selection,
                planned=run.watcher.plan is not None,
            )
        return run.scopes[selected]

    def _build(self) -> None:
        node, context, goal = self._node, self._context, self._run.settings.goal()
        launches.require_same_code(context.run, self._run.project)
        role = self._scope.roles.get(node)
        if node.batched and role and not self._partition and (role.named or not goal.targets):
            self._partition = self._run.settings.partition or None
        if self._partition:
            self._store = self._store.on_branch(PartitionKey.parse(self._partition).branch)
        head = self._before = self._store.head()
        self._passed_over = reason_to_pass_over(node, role, head)
        looks = not self._passed_over and (node.batched or (goal.automatic and not is_source(node)))
        pending = what_waits(node, head) if looks else Pending()
        if goal.automatic and pending.held:
            self._passed_over = pending.note
        if self._passed_over or role is None:
            context.log.info(f"{node.name} is not built: {self._passed_over}")
            return
        self._announce(node, pending)
        for name in node.upstream:
            if manifest := head.manifest(name):
                io_managers.load(context, head, name, manifest.kind)
        with closing(run(node, self._request(request_for(role, goal, head)))) as outcomes:
            for outcome in outcomes:
                self._record(outcome, pending)
        if self._partition and not self._outcomes:
            context.log.info(f"{node.name}: increment {self._partition} is not waiting, so there is nothing to do")
        for child in self._graph.children(node):  # so that its increments can be launched
            if child.batched and child not in self._scope.nodes and self._run.watcher.recorded:
                self._announce(child, what_waits(child, self._store.head()))

    def _request(self, request: Request) -> Request:
        node, watcher = self._node, self._run.watcher
        log = ProgressLog(node.name, self._context.log.info)

        def report(done: int, total: int) -> None:
            log(done, total)
            if watcher.on_progress:
                watcher.on_progress(node.name, done, total)

        confirmed = map(self._graph.known_name, self._run.settings.confirm_delete)
        return replace(
            request,
            confirm_delete=bool(set(confirmed) & set(node.assets)),
            partition=self._partition,
            apply=partial(io_managers.apply, self._context),
            report=report,
            budget=self._run.budget,
            run_id=self._context.run_id,
            neighbours=self._graph.producers.keys(),
        )

    def _announce(self, node: Node, pending: Pending) -> None:
        if self._run.watcher.recorded:
            for event in partitions.announce(self._context.instance, node, pending.increments):
                self._context.log_event(event)

    def _record(self, outcome: Outcome, announced: Pending) -> None:
        if outcome.note:
            self._context.log.info(f"{self._node.name}: {outcome.note}")
        if outcome.snapshot_reason and not any(each.snapshot_reason for each in self._outcomes):
            self._context.log.info(f"{self._node.name}: a snapshot, because {outcome.snapshot_reason}")
        self._outcomes.append(outcome)
        if outcome.partition and self._run.watcher.recorded:
            if outcome.partition not in announced.increments:
                partitions.add_keys(self._context.instance, self._node, [outcome.partition])
            self._context.log_event(partitions.materialization(self._node, outcome))

    def _fail(self, error: Exception) -> None:
        node = self._node
        self._run.watcher.errors[node.assets[0]] = error
        if node.batched and self._run.watcher.recorded:
            head = self._store.head()
            board = partitions.board(
                self._outcomes, what_waits(node, head).increments, f"{type(error).__name__}: {error}"[:2000]
            )
            self._context.log_event(partitions.observation(node, board))
        if isinstance(error, MediaAssetsError):
            raise dg.Failure(str(error), allow_retries=False) from None

    def _is_awaited(self) -> bool:
        """Dagster skips every step after an output that is not yielded."""
        return self._scope.has_plain_assets or any(
            each in self._scope.roles for each in reach([self._node], self._graph.children)[1:]
        )

    def _metadata(self, summary: Summary, pending: Pending) -> display.Metadata:
        head, name = self._store.head(), summary.name
        shown = {}
        if not _is_throwaway(self._context):
            shown = display.contents(head, name, self._before.manifest(name), self._scope.earlier.latest(name))
        metadata = display.of_build(summary, head, pending, shown) | partitions.board(
            self._outcomes, pending.increments
        )
        return metadata | {"mode": "not built", "note": self._passed_over} if self._passed_over else metadata


def _is_throwaway(context: dg.OpExecutionContext) -> bool:
    """A command with no home deletes its instance as it ends, so no UI will show pictures of its sets."""
    is_launched = context.run.remote_job_origin is not None
    return not (is_launched or context.instance.is_ephemeral) and ".tmp_dagster_home" in context.instance.root_directory
