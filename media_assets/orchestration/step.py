"""One node's step in a Dagster run."""

import time
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import dagster as dg

from media_assets.errors import MediaAssetsError
from media_assets.nodes.node import Node, Outcome, Pending, Request
from media_assets.nodes.partition_keys import PartitionKey
from media_assets.nodes.runner import run
from media_assets.orchestration import io_managers, naming, unofficial
from media_assets.orchestration.automation import launches
from media_assets.orchestration.plain import PlainAsset
from media_assets.orchestration.resources import RUN, Run
from media_assets.orchestration.scope import RunScope
from media_assets.orchestration.ui import display, partitions
from media_assets.orchestration.ui.progress import ProgressLog
from media_assets.orchestration.ui.records import DATA_VERSION, Records, own_tags
from media_assets.pipeline.graph import reach
from media_assets.pipeline.planner import NOT_FORCED, is_source, reason_to_skip, request_for, what_waits
from media_assets.pipeline.summary import Summary
from media_assets.store.head import Head
from media_assets.store.store import Store

_TELL_EVERY_S = 10


class NodeStep:
    """`selected` is the run's selection, and `partition` the increment that the run is for."""

    def __init__(
        self,
        node: Node,
        context: dg.OpExecutionContext,
        selected: Collection[dg.AssetKey],
        partition: str | None = None,
    ) -> None:
        self._run: Run = getattr(context.resources, RUN)
        self._graph, self._context, self._partition = self._run.project.graph, context, partition
        self._node = self._graph.producers[node.assets[0]]  # with this run's resources
        self._waiting, self._told_at = Pending(), time.monotonic()
        self._left: str | None = None
        self._selected = frozenset(selected)
        self._outcomes: list[Outcome] = []
        self._skipped: str | None = None

    @cached_property
    def _store(self) -> Store:
        return self._run.store

    @cached_property
    def _after(self) -> Head:
        """The store once the build has ended."""
        return self._store.head()

    def observe(self) -> None:
        self._tell(self._node)

    def events(self, outputs: Collection[dg.AssetKey] = ()) -> Iterator[Any]:
        """Build, then yield the sets in `outputs`. The node's others, which committed with them, are only logged."""
        try:
            self._build()
        except Exception as error:
            yield from self.check()  # a build that fails may have recorded failed items
            self._fail(error)
            raise
        except BaseException:
            self._run.watcher.interrupted = True
            raise
        node, head, watcher = self._node, self._after, self._run.watcher
        pending = self._pending(node, head) if watcher.recorded else Pending()
        for name in node.assets:
            key, summary = naming.asset_key(name), Summary.of(name, node, self._outcomes, head)
            summary = replace(summary, note=summary.note or self._left)
            if not self._skipped:
                watcher.summaries[name] = summary
            if node.outputs and head.manifest(name) is None:
                continue  # it does not exist, so Dagster is right to skip what reads it
            tags = own_tags(node, name, head, pending)
            if key in outputs and (not self._skipped or self._is_awaited()):
                metadata = self._metadata(summary, pending) if watcher.recorded else {}
                version = dg.DataVersion(tags.pop(DATA_VERSION))
                yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=version, tags=tags)
            elif summary.increments and watcher.recorded:
                records = Records(self._context.instance, self._graph, [node])
                self._context.log_event(records.materialization(name, tags, self._metadata(summary, pending)))
        for child in self._graph.children(node) if self._outcomes else ():
            if child not in self._scope.nodes and not child.looks_outside:
                self._tell(child)

    def check(self) -> Iterator[Any]:
        """What an `AssetCheckResult` stands for, less its query for the materialization, which is this run's."""
        if self._context.selected_asset_check_keys:
            yield dg.Output(None, naming.FAILURES_CHECK)
            yield display.failures_check(self._after, self._node.assets[0])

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
            self._store = self._run.project.open_store(PartitionKey.parse(self._partition).branch)
        head = self._before = self._store.head()
        self._skipped = reason_to_skip(node, role, head)
        looks = not self._skipped and (node.batched or (goal.automatic and not is_source(node)))
        pending = what_waits(node, head) if looks else Pending()
        if goal.automatic and pending.held:
            self._skipped = pending.note
        if self._skipped or role is None:
            context.log.info(f"{node.name} is not built: {self._skipped}")
            return
        request, self._waiting = self._request(request_for(role, goal, head)), pending
        if request.force and not node.forced_reason(request):
            self._left = NOT_FORCED
            context.log.warning(f"{node.name}: {NOT_FORCED}")
        if self._run.watcher.recorded:
            partitions.add_keys(context.instance, node, pending.increments)
        with closing(self._increments(request)) as outcomes:
            for outcome in outcomes:
                self._record(outcome)
        if self._partition and not self._outcomes:
            context.log.info(f"{node.name}: increment {self._partition} is not waiting, so there is nothing to do")

    def _increments(self, request: Request) -> Generator[Outcome, None, None]:
        for name in self._node.upstream:
            if manifest := request.head.manifest(name):
                io_managers.load(self._context, request.head, name, manifest.kind)
        return run(self._node, request)

    def _request(self, request: Request) -> Request:
        node, watcher = self._node, self._run.watcher
        log = ProgressLog(node.name, self._context.log.info)

        def report(done: int, total: int) -> None:
            log(done, total)
            if watcher.on_progress:
                watcher.on_progress(node.name, done, total)

        def on_wait(message: str) -> None:
            self._context.log.info(message)
            if watcher.plan:  # the caller sees nothing of the run's log
                request.on_wait(message)

        confirmed = map(self._graph.known_name, self._run.settings.confirm_delete)
        return replace(
            request,
            confirm_delete=bool(set(confirmed) & set(node.assets)),
            partition=self._partition,
            apply=partial(io_managers.apply, self._context),
            report=report,
            on_wait=on_wait,
            budget=self._run.budget,
            run_id=self._context.run_id,
            neighbours=self._graph.producers.keys(),
        )

    def _pending(self, node: Node, head: Head) -> Pending:
        return Pending() if is_source(node) else what_waits(node, head)  # a source's scan is too dear to repeat

    @property
    def _sizes(self) -> dict[str, int]:
        return {each.partition: each.items for each in self._outcomes if each.partition}

    def _tell(self, node: Node, error: str | None = None) -> None:
        """Outside the run: Dagster shows a set as neither failed nor in progress once its run has materialized it."""
        if self._run.watcher.recorded and not unofficial.is_throwaway(self._context):
            instance, head = self._context.instance, self._store.head()
            partitions.add_keys(instance, node, (pending := self._pending(node, head)).increments)
            for event in Records(instance, self._graph, [node]).news(node, head, pending, self._sizes, error):
                instance.report_runless_asset_event(event)
        self._told_at = time.monotonic()

    def _record(self, outcome: Outcome) -> None:
        if outcome.note:
            self._context.log.info(f"{self._node.name}: {outcome.note}")
        if outcome.snapshot_reason and not any(each.snapshot_reason for each in self._outcomes):
            self._context.log.info(f"{self._node.name}: a snapshot, because {outcome.snapshot_reason}")
        self._outcomes.append(outcome)
        if outcome.partition and self._run.watcher.recorded:
            if outcome.partition not in self._waiting.increments:
                partitions.add_keys(self._context.instance, self._node, [outcome.partition])
            self._context.log_event(partitions.materialization(self._node, outcome))
            if time.monotonic() - self._told_at > _TELL_EVERY_S:
                self._tell(self._node)

    def _fail(self, error: Exception) -> None:
        self._run.watcher.errors[self._node.assets[0]] = error
        with suppress(MediaAssetsError):  # the store itself may be what failed
            self._tell(self._node, f"{type(error).__name__}: {error}"[:2000])
        if isinstance(error, MediaAssetsError):
            raise dg.Failure(str(error), allow_retries=False) from None

    def _is_awaited(self) -> bool:
        """Dagster skips every step after an output that is not yielded."""
        return self._scope.has_plain_assets or any(
            each in self._scope.roles for each in reach([self._node], self._graph.children)[1:]
        )

    def _metadata(self, summary: Summary, pending: Pending) -> display.Metadata:
        head, name = self._after, summary.name
        records, shown = self._scope.earlier, {}
        if not unofficial.is_throwaway(self._context):  # no UI will show its pictures
            shown = display.contents(head, name, self._before.manifest(name), records.latest(name))
        built = {"mode": "not built", "build_note": self._skipped} if self._skipped else {}
        state = records.state(self._node, name, head, pending, self._sizes)
        return display.of_state(head, name, state | display.of_build(summary) | built | shown)


class PlainStep(NodeStep):
    """Materializes a plain asset in a run of its own, if that is due."""

    def _increments(self, request: Request) -> Generator[Outcome, None, None]:
        node, head, config = cast(PlainAsset, self._node), request.head, self._context.run.run_config
        if node.forced_reason(request) or node.pending(head).reason:
            dg.materialize(
                [node.asset, *node.others],
                selection=[node.asset],
                resources=self._context.job_def.resource_defs,
                run_config={key: config[key] for key in ("resources", "loggers") if key in config},
                instance=self._context.instance,
            )
            after = {name: self._store.head().manifest(name) for name in node.outputs}
            yield Outcome(
                changes={name: new.changes for name, new in after.items() if new and new != head.manifest(name)}
            )

    def _metadata(self, summary: Summary, pending: Pending) -> display.Metadata:
        latest = Records(self._context.instance, self._graph, [self._node]).latest(summary.name)
        return dict(latest.metadata) if latest else {}
