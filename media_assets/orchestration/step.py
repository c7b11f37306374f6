"""One node's step in a Dagster run."""

from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import dagster as dg

from media_assets.errors import MediaAssetsError
from media_assets.orchestration import display, naming, partitions
from media_assets.orchestration.io_managers import MediaSetIOManager
from media_assets.orchestration.progress import ProgressLog
from media_assets.orchestration.resources import RUN, Run
from media_assets.pipeline.planner import reason_to_pass_over, request_for, what_waits
from media_assets.pipeline.summary import Summary
from media_assets.transforms.node import Node, Outcome, Pending, Request
from media_assets.transforms.partition_keys import PartitionKey

_CODE_VERSION_TAG = "dagster/code_version"


class Step:
    def __init__(self, node: Node, context: dg.OpExecutionContext, selected: Collection[Node]) -> None:
        self._node, self._context, self._selected = node, context, selected
        self._run: Run = getattr(context.resources, RUN)
        partition = context.run.tags.get("dagster/partition") or self._run.settings.partition
        self._partition = partition if node.batched and partition else None
        store = self._run.store
        self._store = store.on_branch(PartitionKey.parse(self._partition).branch) if self._partition else store
        self._before = self._store.head()
        self._outcomes: list[Outcome] = []
        self._passed_over: str | None = None

    def build(self) -> None:
        try:
            self._build()
        except Exception as error:
            self._run.watcher.errors[self._node.assets[0]] = error
            for key, count in list(partitions.waiting_increments(self._node, self._store.head()).items())[:1]:
                self._context.log_event(
                    partitions.observation(self._node, key, "failed", count, error=str(error)[:2000])
                )
            if isinstance(error, MediaAssetsError):
                raise dg.Failure(str(error), allow_retries=False) from None
            raise

    def _build(self) -> None:
        node, settings, head, context = self._node, self._run.settings, self._before, self._context
        goal = settings.goal()
        role = goal.roles(self._run.project.graph, None if self._run.watcher.planned else self._selected).get(node)
        self._passed_over = reason_to_pass_over(node, role, head)
        if not self._passed_over and goal.automatic and node.scan_every is None and (held := node.pending(head)).held:
            self._passed_over = held.note
        if self._passed_over or role is None:
            context.log.info(f"{node.name} is not built: {self._passed_over}")
            return
        waiting = partitions.waiting_increments(node, head)
        partitions.add_keys(context.instance, node, list(waiting))
        with closing(node.build(self._request(request_for(role, goal, head)))) as outcomes:
            for outcome in outcomes:
                self._outcomes.append(outcome)
                if outcome.partition:
                    if outcome.partition not in waiting:
                        partitions.add_keys(context.instance, node, [outcome.partition])
                    context.log_event(partitions.materialization(node, outcome))
        self._announce_downstream()

    def _request(self, request: Request) -> Request:
        log, watch, name = (
            ProgressLog(self._node.name, self._context.log.info),
            self._run.watcher.on_progress,
            self._node.name,
        )

        def report(done: int, total: int) -> None:
            log(done, total)
            if watch:
                watch(name, done, total)

        return replace(
            request,
            confirm_delete=not set(self._run.settings.confirm_delete).isdisjoint(self._node.assets),
            partition=self._partition,
            commit=getattr(self._context.resources, MediaSetIOManager.key).commit,
            report=report,
        )

    def _announce_downstream(self) -> None:
        """So that the increments that now wait can be launched from the UI or with `--partition`."""
        for child in self._run.project.graph.children(self._node):
            if child.batched and child not in self._selected:
                waiting = partitions.waiting_increments(child, self._store.head())
                for event in partitions.announce(self._context.instance, child, waiting):
                    self._context.log_event(event)

    def results(self) -> Iterator[tuple[str, Summary, dict[str, Any]]]:
        """For each of the node's assets: its name, its summary, and the arguments of its Dagster event."""
        node, head = self._node, self._store.head()
        pending = what_waits(node, head) if node.scan_every is None else Pending()  # a scan is too dear to repeat
        for name in node.assets:
            manifest, progress = head.manifest(name), head.progress(name)
            if self._passed_over and manifest is None and node.outputs:
                continue  # it does not exist, so Dagster is right to skip what reads it
            summary = Summary.of(name, node, self._outcomes, head)
            if not self._passed_over:
                self._run.watcher.summaries[name] = summary
            pictures = not self._context.instance.is_ephemeral
            metadata = display.of_build(summary, head, self._before.manifest(name), pending, pictures=pictures)
            version = manifest.id if manifest else f"{progress.series}-{progress.increments}" if progress else "unbuilt"
            # An output must be yielded for the steps after it to run, but must not clear a stale mark that is true.
            behind = {_CODE_VERSION_TAG: "behind"} if self._passed_over and pending.reason else {}
            if self._passed_over:
                metadata |= {"mode": "not built", "note": self._passed_over}
            yield name, summary, {"metadata": metadata, "data_version": dg.DataVersion(version), "tags": behind}

    def check(self) -> dg.AssetCheckResult:
        failures = self._store.head().failures(self._node.name)
        metadata: dict[str, Any] = {"failed": failures.height}
        if failures.height:
            metadata |= {"items": display.table(failures["path", "error"]), "first_traceback": failures["traceback"][0]}
        return dg.AssetCheckResult(
            passed=failures.is_empty(),
            asset_key=naming.asset_key(self._node.name),
            check_name=naming.FAILURES_CHECK,
            severity=dg.AssetCheckSeverity.WARN,
            description="Launch the retry_failed job to try these again." if failures.height else None,
            metadata=metadata,
        )
