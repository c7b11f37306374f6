"""`@transform` and `@incremental`: a function of whole sets."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NoReturn, cast

import polars as pl

from media_assets.errors import BuildError, DefinitionError
from media_assets.nodes.inputs import Input, MediaSetInput
from media_assets.nodes.node import (
    FIRST_BUILD,
    FORCED,
    NODE_OPTIONS,
    NodeOptions,
    Outcome,
    Pending,
    Request,
    check_at_least,
    defined_name,
)
from media_assets.store.documents import Progress, WriteMode
from media_assets.store.head import Head
from media_assets.store.names import MAIN, did_you_mean
from media_assets.store.rows.listing import Listing
from media_assets.store.transaction import Transaction
from media_assets.store.writers import WRITERS, SetWriter, Terms
from media_assets.transforms.engine import Compute, Computed, Engine, Increment
from media_assets.transforms.observation import Observation
from media_assets.transforms.outputs import Output
from media_assets.transforms.signature import check_parameters
from media_assets.versioning.code import Code
from media_assets.versioning.hooks import watching
from media_assets.versioning.resources import set_up
from media_assets.versioning.version import Version
from media_assets.versioning.watching import Watch


class _Aborted(BaseException):
    """Not an `Exception`, so that the function's own handlers let it through."""


@dataclass(frozen=True)
class TransformContext:
    snapshot_reason: str | None
    has_more: bool
    branch: str
    writes_to: str | None

    @property
    def is_incremental(self) -> bool:
        return self.snapshot_reason is None

    def abort_job(self) -> NoReturn:
        """End the build as a success that commits nothing. The next build sees the same items."""
        raise _Aborted


@dataclass(frozen=True)
class _Incremental:
    semantic_version: int
    snapshot_inputs: frozenset[str]
    require_incremental: bool
    strict_append: bool


class Transform(Engine):
    def __init__(
        self,
        function: Callable[..., Any],
        sets: Mapping[str, Input | Output],
        *,
        version: str | int | None,
        depends_on: Sequence[object],
        writes_to: str | None,
        options: NodeOptions,
    ) -> None:
        name = getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", "transform")
        left = dict(check_parameters(name, function, sets))
        self._takes_context, self.parameters = left.pop("ctx", None) is not None, [left]
        self._targets = {parameter: target for parameter, target in sets.items() if isinstance(target, Output)}
        inputs = {parameter: source for parameter, source in sets.items() if isinstance(source, Input)}
        outputs = {target.name: target.kind for target in self._targets.values()}
        super().__init__(name if outputs else defined_name(name), inputs, outputs, options, inspect.getdoc(function))
        self.__wrapped__, self._sets, self._writes_to = function, sets, writes_to
        self.code = Code(self.name, [function], pinned=version, depends_on=depends_on)
        self.incremental: _Incremental | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    @property
    def technique(self) -> str:  # type: ignore[override]
        return "incremental" if self.incremental else "transform"

    @property
    def version(self) -> str:
        return f"semantic version {self.incremental.semantic_version}" if self.incremental else super().version

    def _track_version(self, version: Version) -> str:
        return self.version if self.incremental else version.id

    def _why_changed(self, version: Version) -> str:
        return "its semantic_version changed" if self.incremental else version.why

    def _keeps_equal_outputs(self, version: Version) -> bool:
        """After an upgrade it runs once more. If that changes nothing, what follows it has nothing to do."""
        return version.is_upgrade and not self.incremental

    def validate(self) -> None:
        for parameter, source in self.inputs.items():
            if source.batch_limit and self._is_read_whole(parameter):
                raise DefinitionError(
                    f"{self.name}: input {parameter!r} is read whole, so it cannot have a batch_limit. "
                    "Use @incremental and leave it out of snapshot_inputs, or drop the limit."
                )

    def _pending(self, head: Head, version: Version) -> Pending:
        if not self.runs_on(head.branch):
            return Pending()
        pending = super()._pending(head, version)
        published = self.published(head)
        edits = version.why if version.changed and not version.is_upgrade else published and published.edits
        if self.incremental and edits and not pending.snapshot_reason:
            return replace(pending, note=f"{edits}; raise semantic_version to rebuild what it wrote")
        return pending

    @property
    def writes_outside(self) -> bool:
        return self._writes_to is not None or not self.outputs

    def runs_on(self, branch: str) -> bool:
        return not self.writes_outside or branch == MAIN or "{branch}" in (self._writes_to or "")

    def _destination(self, head: Head) -> str | None:
        return self._writes_to and self._writes_to.replace("{branch}", head.branch)

    def _settings(self, head: Head, version: Version) -> dict[str, str]:
        wiring = "" if self.incremental else repr(sorted((key, declared.name) for key, declared in self._sets.items()))
        kinds = repr(sorted(self.outputs.items()))
        decoders = {} if self.incremental else super()._settings(head, version)
        keys = ", ".join(sorted(f"{each.name} {each.key}" for each in self._targets.values() if each.key))
        place = self._destination(head) or ""
        return {"destination": place, "parameters": wiring, "set of outputs": kinds, "keys": keys, **decoders}

    def forced_reason(self, request: Request) -> str | None:
        if self.incremental:  # its outputs may hold what its inputs no longer have
            return FORCED if request.force and request.named else None
        return FORCED if request.force or request.rerun else None

    def snapshot_reason_after(self, upstream: str, replaced: bool) -> str | None:
        if not self.incremental:
            return f"input {upstream!r} will change"
        followed = any(source.name == upstream and not self._is_read_whole(key) for key, source in self.inputs.items())
        return f"input {upstream!r} will be replaced" if replaced and followed else None

    def _is_read_whole(self, name: str) -> bool:
        return self.incremental is None or name in self.incremental.snapshot_inputs

    def _is_transactionless(self, head: Head, name: str) -> bool:
        manifest = head.manifest(name, own=True)
        declared = any(target.transactionless for target in self._targets.values() if target.name == name)
        return declared or bool(manifest and manifest.transactionless)

    def _input_reason(self, head: Head, track: Progress) -> str | None:
        return super()._input_reason(head, track) if self.incremental else self._changed_whole_input(head, track)

    def _changed_whole_input(self, head: Head, track: Progress) -> str | None:
        for parameter, source in self.inputs.items():
            if self._is_read_whole(parameter) and source.has_changed(head, track.positions[source.name]):
                return f"input {source.name!r} changed"
        return None

    def _waiting(self, increment: Increment) -> str | None:
        for parameter, window in increment.windows.items():
            if not self._is_read_whole(parameter) and (window.added or window.removed):
                return f"input {self.inputs[parameter].name!r} has changes"
        if increment.hidden:
            return "a snapshot is unfinished"
        return self._changed_whole_input(increment.head, increment.track)

    @contextmanager
    def _session(self, request: Request, version: Version) -> Iterator[Compute]:
        is_cleared, stack = False, ExitStack()
        resources = cache(lambda: set_up(self.code.resources, stack))

        def step(increment: Increment, transaction: Transaction) -> Computed | None:
            nonlocal is_cleared
            if not is_cleared and (increment.snapshot_reason or self._waiting(increment)):
                version.record.fingerprint.clear_caches()
                is_cleared = True
            return self._step(request, increment, transaction, resources)

        with stack:
            yield step

    def _step(
        self, request: Request, increment: Increment, transaction: Transaction, resources: Callable[[], dict[str, Any]]
    ) -> Computed | None:
        reason, head = increment.snapshot_reason, increment.head
        if reason:
            self._check_snapshot_allowed(increment, reason)
        elif not self._waiting(increment):
            return None
        if not request.budget.allowed(1):
            raise BuildError(f"{self.name}: {request.budget.refusal}.")
        request.budget.spent += 1
        arguments: dict[str, object] = {
            parameter: window.reader("current" if reason or self._is_read_whole(parameter) else "added")
            for parameter, window in increment.windows.items()
        }
        writers = {parameter: self._writer(increment, target) for parameter, target in self._targets.items()}
        if self._takes_context:
            arguments["ctx"] = TransformContext(reason, increment.has_more, head.branch, self._destination(head))
        with ExitStack() as stack:
            for writer in writers.values():
                stack.enter_context(writer.opened(request.apply))
            try:
                with self._watched(increment.version):
                    returned = self.__wrapped__(**arguments, **writers, **resources())
            except _Aborted:
                return Computed(Outcome(aborted=True))
        if isinstance(returned, pl.DataFrame | pl.LazyFrame):
            raise BuildError(f"{self.name} returned a frame, which writes nothing. Pass it to write_dataframe().")
        if inspect.isawaitable(returned) or inspect.isgenerator(returned) or inspect.isasyncgen(returned):
            raise BuildError(f"{self.name} is async or a generator, so it did not run. Make it a plain function.")
        for window in increment.windows.values():
            window.confirm()
        count = sum(window.added for window in self._counted(increment).values())
        staged: dict[str, tuple[Listing, WriteMode]] = {
            w.name: (w.stage(transaction), "replace" if self._changes_kind(increment, w.name) else w.mode)
            for w in writers.values()
            if not w.terms.transactionless
        }
        published = {w.name: w.commit(request.apply) for w in writers.values() if w.terms.transactionless}
        return Computed(Outcome(items=count, processed=count, changes=published), staged)

    @contextmanager
    def _watched(self, version: Version) -> Iterator[None]:
        watch = Watch(self.code.project)
        watch.expect(version.record.fingerprint.named())
        with watching(watch):
            yield
        Observation(self.name, version.record).take([watch.settle()])

    def _writer(self, increment: Increment, target: Output) -> SetWriter:
        snapshot, head = increment.snapshot_reason is not None, increment.head
        terms = Terms(
            producer=self.name,
            transactionless=self._is_transactionless(head, target.name),
            append_only=bool(self.incremental and self.incremental.strict_append) and not snapshot,
            hide_previous=snapshot,
            key=target.key,
        )
        mode: WriteMode = "replace" if snapshot and not terms.transactionless else "modify"
        base = None if self._changes_kind(increment, target.name) else increment.output(target.name)
        return WRITERS[target.kind](head, target.name, base, mode, terms)

    def _changes_kind(self, increment: Increment, name: str) -> bool:
        manifest = increment.head.manifest(name, own=True)
        return bool(increment.snapshot_reason and manifest and manifest.kind != self.outputs[name])

    def _check_snapshot_allowed(self, increment: Increment, reason: str) -> None:
        for name in self.outputs:
            manifest = increment.head.manifest(name, own=True)
            if manifest and manifest.count and self._is_transactionless(increment.head, name):
                if reason == FIRST_BUILD and manifest.writers == (self.name,):
                    continue
                raise BuildError(
                    f"{self.name} needs a snapshot, because {reason}, but its output {name!r} is transactionless and "
                    "not empty. Undo that change, empty the output, or write to a new set."
                )
        if self.incremental and self.incremental.require_incremental and increment.built_version == self.version:
            raise BuildError(
                f"{self.name} needs a snapshot, because {reason}, but has require_incremental=True. "
                "Raise its semantic_version to allow one."
            )


def transform(
    *bare: object,
    version: str | int | None = None,
    depends_on: Sequence[object] = (),
    writes_to: str | None = None,
    **keywords: Any,
) -> Callable[[Callable[..., Any]], Transform]:
    """Declare a function of whole sets. Each keyword names one of its parameters; `ctx` is optional.

    A keyword whose value is no input or output is an option that every node takes, such as `rebuild` or `owners`.

    Alone, it reads everything and replaces its outputs whenever an input or its code changed. `writes_to` names a
    place outside the store that it writes: it then runs on `main` only, unless the name holds `{branch}`.
    """
    if bare:
        raise DefinitionError("@transform takes keywords only. Write @ma.transform(src=ma.MediaSetInput(...), ...).")
    named = [key for key in NODE_OPTIONS if key in keywords and not isinstance(keywords[key], Input | Output)]
    options = cast(NodeOptions, {key: keywords.pop(key) for key in named})
    return partial(
        Transform, sets=keywords, version=version, depends_on=depends_on, writes_to=writes_to, options=options
    )


def incremental(
    *bare: object,
    semantic_version: int = 1,
    snapshot_inputs: Sequence[str] = (),
    require_incremental: bool = False,
    strict_append: bool = False,
    v2_semantics: bool = True,
) -> Callable[[Transform], Transform]:
    """Make a `@transform` read what was added and modify its outputs, whenever that is sound."""
    if bare:
        raise DefinitionError("@incremental takes keywords only, and needs its brackets. Write @ma.incremental().")
    whole = frozenset([snapshot_inputs] if isinstance(snapshot_inputs, str) else snapshot_inputs)

    def decorate(node: Transform) -> Transform:
        if not isinstance(node, Transform):
            raise DefinitionError(f"@incremental got {node!r}. Put it directly above @transform(...).")
        check_at_least(0, node.name, semantic_version=semantic_version)
        for unknown in sorted(whole - set(node.inputs)):
            raise DefinitionError(
                f"{node.name}: snapshot_inputs names {unknown!r}, which is no input. "
                f"Use one of: {', '.join(node.inputs)}.{did_you_mean(unknown, node.inputs)}"
            )
        media = "media_set" in node.outputs.values() or any(isinstance(x, MediaSetInput) for x in node.inputs.values())
        if media and not v2_semantics:
            raise DefinitionError(f"{node.name}: media sets need v2_semantics=True. Remove v2_semantics=False.")
        node.incremental = _Incremental(semantic_version, whole, require_incremental, strict_append)
        node.validate()
        return node

    return decorate
