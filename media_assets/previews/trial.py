"""Running a pipeline on a sample, in a scratch store."""

import copy
import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from media_assets.errors import BuildError, DefinitionError, NotFoundError
from media_assets.failures import FUNCTION, TRANSIENT, Failure
from media_assets.nodes.inputs import Input, MediaSetInput, TableInput
from media_assets.nodes.node import Node, Request
from media_assets.nodes.runner import run
from media_assets.pipeline.graph import Graph, reach
from media_assets.previews.cache import PreviewCache
from media_assets.previews.inputs import accepted, main_input, main_set, root_set, side_sets
from media_assets.previews.sample import FileSample, Sample
from media_assets.previews.tracebacks import users_part, with_code
from media_assets.sources.source import Source
from media_assets.store import difference
from media_assets.store.documents import Branch, Kind
from media_assets.store.head import Head
from media_assets.store.media import items
from media_assets.store.rows.listing import SYSTEM, row_hash
from media_assets.store.rows.segments import KEY, SEQ, collect
from media_assets.store.scratch import repointed
from media_assets.store.transaction import Transaction, Write
from media_assets.transforms.engine import Engine
from media_assets.transforms.per_item.groups import PerGroup
from media_assets.transforms.per_item.inputs.input import ItemsOrRows, VirtualRows
from media_assets.transforms.per_item.node import PerItem
from media_assets.versioning.version import Version

# What is looked things up in is of little use in part, so this much of it is taken whole.
_WHOLE_FILES, _WHOLE_ROWS = 1_000, 1_000_000
_INCIDENTAL = (items.RID, "added_at", "derived_from", "location", "offset")


@dataclass
class NodeTrial:
    """What one node did. The whole build would give it `scale` times as many items."""

    name: str
    items: int = 0
    processed: int = 0
    scale: float = 1
    seconds_per_item: float | None = None
    sample: str | None = None
    """The scratch set that holds what it was given."""
    failures: list[tuple[str | None, Failure]] = field(default_factory=list)
    """With the item's path, unless the node as a whole failed."""
    calls: list[pl.DataFrame] = field(default_factory=list)
    """For each increment of a per-item node, what became of each call."""


class Trial:
    def __init__(
        self, graph: Graph, real: Head, cache: PreviewCache, sample: Sample, report: Callable[[str, int, int], None]
    ) -> None:
        self._graph, self._real, self._cache, self._sample, self._report = graph, real, cache, sample, report
        self.head = cache.begin(real)
        self.steps: list[NodeTrial] = []
        self.notes: list[str] = []
        self._waiting: dict[Node, int] = {}
        self._scales: dict[str, float] = {}
        """For each set of which only a sample is here, how many times larger the whole is."""

    def run(self, target: Node) -> None:
        """Run `target` and whatever is out of date behind it. Its step comes last."""
        nodes = self._to_run(target)
        aside = {name for node in nodes for name in side_sets(node)}
        for node in nodes:
            step = NodeTrial(node.assets[0])
            self.steps.append(step)
            on_line = root_set(node, self._graph) == root_set(target, self._graph)
            sample = self._sample if on_line else self._sample.of_any_path()
            if isinstance(node, Source):
                readers = [other for other in nodes if main_set(other) == node.name]
                self._read(node, step, sample, readers, whole_up_to=_WHOLE_FILES if node.name in aside else 0)
            elif missing := [name for name in node.upstream if self.head.manifest(name) is None]:
                self._explain_missing(node, missing[0])
            elif isinstance(node, Engine) and not node.writes_outside:
                self._transform(node, step, sample, on_line=on_line)
            else:
                self.notes.append(f"{step.name} writes outside the store, so it was not run. This is its input.")
                if name := main_set(node):
                    self._take(MediaSetInput(name), step, sample)
        self.notes += [
            f"{name} is out of date and is read whole, but only a sample of it is here. Build it first to see all."
            for name in sorted(aside)
            if self._scales.get(name, 1) > 1
        ]

    def _to_run(self, target: Node) -> list[Node]:
        def runnable_parents(node: Node) -> list[Node]:
            return [p for p in self._graph.parents(node) if p.rebuild == "normal" and not p.writes_outside]

        behind, stale = set(reach([target], runnable_parents)), list[Node]()
        for node in filter(behind.__contains__, self._graph.nodes):
            unbuilt = any(self._real.manifest(name, own=True) is None for name in node.outputs)
            if node is target or unbuilt or any(parent in stale for parent in runnable_parents(node)):
                stale.append(node)
            elif (pending := node.pending(self._real)).reason:
                stale.append(node)
                self._waiting[node] = pending.items
        return stale

    def _explain_missing(self, node: Node, name: str) -> None:
        """An input whose step failed leaves this one empty. Any other must exist."""
        producer = self._graph.producers.get(name)
        if producer is None:
            self._real.require(name, "media_set")
        elif all(step.name != producer.assets[0] for step in self.steps):
            why = "may write outside the store" if producer.writes_outside else f"is {producer.rebuild}"
            raise NotFoundError(f"{name!r} has not been built, and a preview does not run it: it {why}. Build it.")
        self.head = repointed(self.head, node.assets, Branch())
        self.notes.append(f"{node.assets[0]} was not run, because {name} came to nothing.")

    def _read(
        self, source: Source[object], step: NodeTrial, sample: Sample, readers: list[Node], whole_up_to: int
    ) -> None:
        if whole_up_to and source not in self._waiting:
            self._waiting[source] = source.pending(self._real).items
        if (readers or whole_up_to) and self._waiting.get(source, math.inf) <= max(whole_up_to, sample.n):
            self._build(source, step)
            return
        wanted = [accepted(main_input(reader)[1]) for reader in readers if isinstance(reader, Engine)]
        files = FileSample(sample, pl.any_horizontal(wanted or [True]))
        self.head = repointed(self.head, source.assets, Branch())
        self._build(source.only(files.choose), step)
        read = collect(self.head.listing(source.name).live(newest=True))
        step.items, step.scale = read.height, files.scale(read)
        self._scales[source.name] = step.scale

    def _transform(self, node: Engine, step: NodeTrial, sample: Sample, *, on_line: bool) -> None:
        derived, code = copy.copy(node), (node.assets, Version.of(node.code, self.head, None).id, node.version)
        if node.inputs:
            parameter, source = main_input(node)
            reference = not (on_line or isinstance(source, MediaSetInput))
            sample = Sample(_WHOLE_ROWS) if reference else sample
            derived.inputs = {**node.inputs, parameter: self._take(source, step, sample, node)}
            derived.upstream = {**node.upstream, derived.inputs[parameter].name: None}
            self._scales |= dict.fromkeys(node.outputs, step.scale)
        sides = [self._content(name) for name in side_sets(node)]
        if isinstance(node, PerItem):
            virtual = (side for side, _ in node.lookups.values() if not side.in_store)
            sides += [repr(node.options.keep), getattr(node, "by", ()), *map(self._input_content, virtual)]
        key = (code, tuple((name, self._input_content(each)) for name, each in derived.inputs.items()), *sides)
        pointers, step.calls = self._cache.results.get(key) or (Branch(), [])
        self.head = repointed(self.head, node.assets, pointers)
        if key not in self._cache.results:
            if self._build(derived, step):
                self._cache.results[key] = self.head.pointers, step.calls
            if step.seconds_per_item is not None:
                self._cache.seconds_per_item[code] = step.seconds_per_item
        else:
            step.failures = self._item_failures(node)
        step.seconds_per_item = self._cache.seconds_per_item.get(code)

    def _take(self, source: Input, step: NodeTrial, sample: Sample, node: Node | None = None) -> Input:
        """Write the sample of an input to a set of its own, which leaves the whole for those who look things up."""
        kind: Kind = "table"
        if manifest := source.in_store and self.head.manifest(source.name):
            listing, kind = self.head.listing(source.name), manifest.kind
            taken: Input = copy.copy(source)
            rows = listing.live() if kind == "table" else listing.live(newest=True).filter(accepted(source))
            empty = listing.emptied()
        elif isinstance(source, VirtualRows):
            listing, taken = source.contents(self.head).listing, ItemsOrRows(step.name, source.batch_limit)
            rows, empty = listing.live(), listing.emptied()
        else:
            table = source.window(self.head, None, restart=True, limit=None).reader("current").scan()  # type: ignore[attr-defined]
            empty, taken = self.head.repository.listing(None, dict(table.collect_schema())), TableInput(step.name)
            rows = table.with_row_index(SEQ).with_columns(pl.lit(None, pl.String).alias(KEY))
        choose = (sample.of_any_path() if source.name in self._scales else sample).rows
        chosen = node.sample(self.head, choose) if isinstance(node, PerGroup) else choose(rows)
        whole = int(collect(rows.select(pl.len())).item()) * self._scales.get(source.name, 1)
        taken.name = step.sample = f"{source.name if source.in_store else step.name}.sample"
        step.items, step.scale = chosen.height, whole / max(chosen.height, 1)
        if chosen.is_empty():
            fitting = f" that matches {sample.glob!r}" if sample.glob else ""
            self.notes.append(f"{step.name} has nothing to work on: {source.name} gave it no item{fitting}.")
        transaction = Transaction(self.head)
        listing = empty.append(chosen.drop(set(SYSTEM) - {KEY}, strict=False))
        Write(transaction, taken.name, kind, listing, "replace").apply()
        transaction.commit()
        self.head = transaction.head
        return taken

    def _build(self, node: Node, step: NodeTrial) -> bool:
        """False if running it again might give something else."""
        seconds, reused, raised, began = 0.0, 0, None, time.monotonic()
        request = Request(self.head, report=partial(self._report, step.name), on_calls=step.calls.append)
        try:
            for outcome in run(node, request):
                reused += outcome.reused
                seconds += time.monotonic() - began if outcome.busy_s is None else outcome.busy_s
                step.processed, began = step.processed + outcome.processed, time.monotonic()
                if outcome.aborted:
                    self.notes.append(f"{step.name} called abort_job(), so it wrote nothing more.")
        except Exception as error:
            if isinstance(node, Source) or isinstance(error, DefinitionError):
                raise
            raised = error
        self.head = self.head.refreshed()
        step.failures = self._item_failures(node)
        if raised and not (isinstance(raised, BuildError) and step.failures):
            summary = f"{type(raised).__name__}: {str(raised).partition(chr(10))[0]}"
            step.failures.append((None, Failure(summary, FUNCTION, users_part(raised))))
        # Failures, or a few calls among many kept results, time mostly the start of a worker.
        if step.processed - len(step.failures) >= max(1, reused) and not isinstance(node, Source):
            step.seconds_per_item = seconds / step.processed
        return not raised and TRANSIENT not in self.head.failures(step.name)["cause"]

    def _item_failures(self, node: Node) -> list[tuple[str | None, Failure]]:
        failures = self.head.failures(node.assets[0]).select("path", "error", "cause", "traceback").rows()
        return [(path, Failure(error, cause, with_code(traceback))) for path, error, cause, traceback in failures]

    def _input_content(self, source: Input) -> Hashable:
        if source.in_store:
            return self._content(source.name), str(accepted(source)), source.batch_limit
        return repr(source.window(self.head, None, restart=True, limit=None).position)

    def _content(self, name: str) -> Hashable:
        """Equal for sets that read the same, although a source's items get new ids in every preview."""
        manifest = self.head.manifest(name)
        if manifest is None or manifest == self._real.manifest(name):
            return manifest and manifest.id
        listing = self.head.listing(name)
        columns = [column for column in listing.columns if manifest.kind == "table" or column not in _INCIDENTAL]
        digest = row_hash(columns, pl.int_range(pl.len()).alias(SEQ)).sum()
        return repr(listing.columns), collect(difference.visible(manifest.kind, listing).select(digest)).item()
