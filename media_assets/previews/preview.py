"""`preview`: try a node on a few items, and change nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl
from rich.filesize import decimal

from media_assets.compute.backends import locally
from media_assets.errors import DefinitionError
from media_assets.nodes.node import Node
from media_assets.pipeline.graph import Graph, reach
from media_assets.pipeline.project import Project, Resources, StoreLike, gather
from media_assets.previews.pairs import Pair, pairs_of
from media_assets.previews.sample import Sample
from media_assets.previews.tracker import UserPipelineTracker
from media_assets.previews.trial import Trial
from media_assets.sources.folder.selection import Globs
from media_assets.store.sets import MediaSet, Table, open_set
from media_assets.transforms.per_item.groups import PerGroup

_TRACKER = UserPipelineTracker()
_FAILURES = dict.fromkeys(("set", "path", "error", "traceback"), pl.String)


@dataclass(frozen=True)
class Estimate:
    """The sample, scaled up to the whole input. `seconds` is None if no call was timed."""

    items: int
    seconds: float | None
    bytes: int

    def __str__(self) -> str:
        size = f"writes about {decimal(self.bytes)}"
        if self.seconds is None:
            return f"A full build of {self.items:,} items {size}."
        time = f"{self.seconds:.1f} s" if self.seconds < 60 else timedelta(seconds=round(self.seconds))
        return f"A full build of {self.items:,} items takes about {time} and {size}."


class Preview:
    """What a node made of a sample. It can be read until its user pipeline is evicted from `tracker`."""

    def __init__(self, name: str, target: Node, trial: Trial, pipeline: Project, tracker: UserPipelineTracker) -> None:
        head, last = trial.head, trial.steps[-1]
        self.name, self.pipeline, self.tracker, self.notes = name, pipeline, tracker, trial.notes
        self.input: MediaSet | Table | None = open_set(head, last.sample) if last.sample else None
        """The sample that the node was given."""
        ran = sorted(() if target.writes_outside else target.outputs, key=lambda output: output != name)
        self.outputs = {output: open_set(head, output) for output in ran if head.manifest(output)}
        self.processed = {step.name: step.processed for step in trial.steps}
        """For each step that was needed, how many items it read or called its function for."""
        self._failures = [(s.name, path, each.error, each.traceback) for s in trial.steps for path, each in s.failures]
        self._items, self._calls = last.items, last.calls
        self._head, self._by = head, target.by if isinstance(target, PerGroup) else ()
        times = [s.seconds_per_item * s.items * s.scale for s in trial.steps if s.seconds_per_item is not None]
        self.estimate = Estimate(
            round(last.items * last.scale),
            None if last.seconds_per_item is None else sum(times),
            round(sum(map(_bytes, self.outputs.values())) * last.scale),
        )

    @property
    def output(self) -> MediaSet | Table | None:
        """The previewed set. None if the node wrote nothing."""
        return self.outputs.get(self.name)

    def dataframe(self) -> pl.DataFrame:
        """The previewed set's items or rows."""
        return self.output.dataframe() if self.output else pl.DataFrame()

    def failures(self) -> pl.DataFrame:
        """The `set`, `path`, `error` and `traceback` of each. There is no path if a whole transform raised."""
        return pl.DataFrame(self._failures, schema=_FAILURES, orient="row")

    def pairs(self) -> list[Pair]:
        """Each call of a per-item function, with its own results or error. A function of whole sets has none."""
        return (
            pairs_of(self._calls, self._head, self.input.name, self.name, self._by)
            if self.input and self._calls
            else []
        )

    def evict(self) -> None:
        """Free the cache and the scratch files of the pipeline, which all its previews share."""
        self.tracker.evict(self.tracker.get_user_pipeline(self.pipeline))

    @property
    def summary(self) -> str:
        made = len(self.output) if self.output else 0
        return f"{self.name}: {self._items:,} in, {made:,} out, {len(self._failures):,} failed. {self.estimate}"

    def __repr__(self) -> str:
        failures = [f"{name}: {path or 'it'} failed: {error}" for name, path, error, _ in self._failures]
        return "\n".join([self.summary, *self.notes, *failures])


def _bytes(output: MediaSet | Table) -> float:
    rows = output.dataframe()
    return float(rows["size"].sum()) if isinstance(output, MediaSet) else rows.estimated_size()


def preview(
    *what: Any,
    n: int = 20,
    seed: int | None = None,
    glob: Globs = None,
    store: StoreLike = None,
    branch: str | None = None,
    resources: Resources = None,
    tracker: UserPipelineTracker | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> Preview:
    """Run a node on `n` items in scratch storage: the first, or with `seed` random ones, of those that match `glob`.

    `what` is a node, or definitions and a set's name. The store is only read, and nothing is exported.
    """
    if what and type(what[-1]) is int:
        what, n = what[:-1], what[-1]
    sample, (project, targets) = Sample(n, seed, glob), gather(what, store, resources)
    graph, tracker = project.graph, tracker or _TRACKER
    names = [graph.known_name(name) for name in targets]
    if len({graph.producers.get(name) for name in names}) != 1:
        raise DefinitionError(f"A preview is of one set. Name one of: {', '.join(list(graph.producers)[:20])}.")
    target = graph.producers.get(names[0]) or graph.buildable(names[0])
    real = project.head(branch)
    derived = Project(Graph(reach([target], graph.parents), graph.resources), project.store)
    given = next(each for each in what if not isinstance(each, str))
    cache = tracker.cache_for(given, derived, _roots(derived.graph))
    with cache.lock, locally(), project.running():
        trial = Trial(derived.graph, real, cache, sample, on_progress or (lambda name, done, total: None))
        trial.run(target)
    return Preview(names[0], target, trial, derived, tracker)


def _roots(graph: Graph) -> list[str]:
    firsts = [node for node in graph.nodes if not graph.parents(node)]
    return [name for node in firsts for name in node.upstream or node.assets]
