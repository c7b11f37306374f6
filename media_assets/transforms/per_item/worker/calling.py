"""The worker's side of a per-item transform: one call of the user's function, and what came of it."""

import inspect
import math
import pickle
import reprlib
import time
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from media_assets.compute.job import Job, WorkerBrokenError
from media_assets.errors import BuildError, CollectedError, DecodeError, InvalidInputError, StoreError
from media_assets.failures import DECODER, FUNCTION, TRANSIENT, UPSTREAM, Failure
from media_assets.store.blobs.content import store_content
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.media import metadata
from media_assets.store.media.item import Item
from media_assets.store.media.mime import extension
from media_assets.store.objects.storage import Storage
from media_assets.transforms.per_item.worker import shapes
from media_assets.transforms.per_item.worker.file import File
from media_assets.transforms.per_item.worker.lookups import Lookup, UpstreamError, trace
from media_assets.transforms.per_item.worker.open_pack import JournalingWriter, PackEntry, write_open_pack
from media_assets.transforms.per_item.worker.table_row import TableRow
from media_assets.transforms.per_item.worker.transient import gpu_fault, is_passing, retry_after
from media_assets.versioning.resources import set_up

if TYPE_CHECKING:
    from media_assets.transforms.per_item.worker.lookup_index import LookupIndex, Pin
    from media_assets.transforms.per_item.worker.remote_checks import RemoteChecks
    from media_assets.versioning.handover import Handover

VERDICTS = (DECODER, UPSTREAM)
"""The causes that are never a sign of an outage."""
LONGEST_WAIT_S = 300
RESERVED_PREFIX = "__"

_FIRST_WAIT_S = 0.2
# After this many items in a row have used up their retries it is an outage, and waiting on each would take hours.
_OUTAGE = 5
_MAX_ERROR, _MAX_TRACEBACK = 2_000, 8_000

Subject = Item | TableRow
Lookups = dict[str, Lookup]
Success = tuple[str, str | None, str, Sequence[Any]]
"""What the function looked at and looked up, the shape of its result, and the result's rows.

Python's cycle collector ignores tuples of plain values. Lists and dicts would double the time of a quick function.
"""


class Calling(NamedTuple):
    """How to call a function."""

    storage: Storage
    code: "Handover"
    """Gives the stages and then `setup`, the errors that are worth a retry, and the parameters for resources."""
    stage: int
    runs_setup: bool
    retries: int
    timeout: float | None
    concurrency: int
    has_lookups: bool
    remote: "RemoteChecks | None"


class ItemJob(Job):
    """A task is an item's handle or a pickled row. With lookups, it is paired with the versions to look in."""

    keeps_journal = True
    _other_stages: tuple[int, ...] = ()

    def __init__(self, calling: Calling) -> None:
        self._storage, self._code = calling.storage, calling.code
        self._stage, self._runs_setup = calling.stage, calling.runs_setup
        self._retries, self._has_lookups = calling.retries, calling.has_lookups
        self.concurrency, self._remote = calling.concurrency, calling.remote
        self._exhausted, self._timeout = 0, calling.timeout or math.inf
        self._indexes: dict[str, tuple[Pin, LookupIndex]] = {}

    @abstractmethod
    def _rows(self, result: Any, item: Subject) -> tuple[str, Sequence[Any]]: ...

    def start(self) -> Any:
        self._teardown = ExitStack()
        self._reader = (self._remote.checked_reader if self._remote else BlobReader)(self._storage)
        self._writer = JournalingWriter(self._storage)
        functions, resources, (self._retry_on, parameters), self._watch = self._code.open()
        used = {self._stage, *self._other_stages, *([len(functions) - 1] if self._runs_setup else [])}
        wanted = [[key for key in each if key in resources and n in used] for n, each in enumerate(parameters)]
        values = set_up({key: resources[key] for keys in wanted for key in keys}, self._teardown)
        *self._stages, setup = (
            partial(function, **{key: values[key] for key in keys}) if keys else function
            for function, keys in zip(functions, wanted, strict=True)
        )
        self._function = self._stages[self._stage]
        self._state = (setup(),) if setup and self._runs_setup else ()
        if self.concurrency:
            return self._await_state()
        if self._state and inspect.iscoroutine(self._state[0]):
            import asyncio

            asyncio.run(self._await_state())
        return None

    async def _await_state(self) -> None:
        self._state = tuple([await state if inspect.isawaitable(state) else state for state in self._state])

    def close(self) -> None:
        self._teardown.close()

    def unflushed(self) -> Sequence[PackEntry]:
        return self._writer.take_notes()

    def salvage(self, unflushed: list[Sequence[PackEntry]]) -> None:
        write_open_pack(self._storage, (note for notes in unflushed for note in notes))

    def flush(self) -> None:
        self._writer.flush()
        if path := self._watch.bypassed:
            raise BuildError(
                f"{self._code.owner}: {path} differs on a node of the Ray cluster, where a library may have read it "
                "directly. Give every node the same file, or none."
            )

    def run(self, task: Any) -> Any:
        if self.concurrency:
            return self._run_async(task)
        outcome = self._attempt(task)
        if type(outcome) is tuple:
            self._exhausted = 0
            return outcome
        if is_transient(outcome):
            outcome = self._retrying(outcome, asynchronous=False)(self._attempt, task)
        return self._tallied(outcome)

    async def _run_async(self, task: Any) -> Success | Failure:
        outcome = await self._attempt_async(task)
        if is_transient(outcome):
            outcome = await self._retrying(outcome, asynchronous=True)(self._attempt_async, task)
        return self._tallied(outcome)

    def _attempt(self, task: Any) -> Success | Failure:
        item, lookups = self._open(task)
        try:
            return self._success(self._call(task, item, lookups), task, item, lookups)
        except (Exception, SystemExit) as error:
            return self._failure(error, item, lookups)
        finally:
            if read := self._watch.after_call():
                self.report(read)

    async def _attempt_async(self, task: Any) -> Success | Failure:
        item, lookups = self._open(task)
        try:
            result = self._call(task, item, lookups)
            if inspect.isasyncgen(result):
                result = [each async for each in result]
            return self._success(await result if inspect.isawaitable(result) else result, task, item, lookups)
        except (Exception, SystemExit) as error:
            return self._failure(error, item, lookups)
        finally:
            if read := self._watch.after_call():
                self.report(read)

    def _open(self, task: Any) -> tuple[Subject, Lookups]:
        lookups = {}
        if self._has_lookups:
            task, pins = task
            lookups = {name: Lookup(partial(self._index_of, name, pin), self._reader) for name, pin in pins.items()}
        return TableRow(*pickle.loads(task[1])) if len(task) == 2 else Item(task, self._reader), lookups

    def _index_of(self, name: str, pin: "Pin") -> "LookupIndex":
        if name not in self._indexes or self._indexes[name][0] != pin:
            from media_assets.store.head import Repository  # Polars, which a worker without lookups never needs
            from media_assets.transforms.per_item.worker.lookup_index import LookupIndex

            self._indexes[name] = pin, LookupIndex.open(Repository(self._storage), pin)
        return self._indexes[name][1]

    def _call(self, task: Any, item: Subject, lookups: Lookups) -> Any:
        return self._function(item, *self._state, **lookups) if self._state or lookups else self._function(item)

    def _success(self, result: Any, task: Any, item: Subject, lookups: Lookups) -> Success:
        shape, rows = self._rows(result, item)
        if self._reader.faults or lookups:
            self._check_fetches(item, lookups)
        seen = item._seen
        return ",".join(sorted(seen) if len(seen) > 1 else seen), trace(lookups) if lookups else None, shape, rows

    def _check_fetches(self, item: Subject, lookups: Lookups) -> None:
        if fault := self._take_fault(item, lookups):
            raise fault  # the function swallowed it, so its result is not one for these bytes

    def _take_fault(self, item: Subject, lookups: Lookups) -> Exception | None:
        labels = [*self._labels(item), *(path for lookup in lookups.values() for path in lookup._asked)]
        faults = [self._reader.faults.pop(label, None) for label in labels]
        return next(filter(None, [*faults, *(lookup._fault for lookup in lookups.values())]), None)

    def _labels(self, item: Subject) -> list[str]:
        return [item.label]

    def _failure(self, error: BaseException, item: Subject, lookups: Lookups) -> Failure:
        error = self._take_fault(item, lookups) or error
        if isinstance(error, StoreError | CollectedError):
            raise error
        causes = {TRANSIENT: is_passing(error, self._retry_on), DECODER: isinstance(error, DecodeError)}
        cause = UPSTREAM if isinstance(error, UpstreamError) else next(filter(causes.get, causes), FUNCTION)
        if cause == FUNCTION and (fault := gpu_fault(error)):
            raise WorkerBrokenError(_storable(fault[:_MAX_ERROR]))
        wait = retry_after(error) if cause == TRANSIENT else 0
        if self.limiter and 0 < wait <= LONGEST_WAIT_S:
            self.limiter.hold(wait)
        row = f" (in the row {reprlib.repr(dict(item))})" if isinstance(item, TableRow) else ""
        hint = " A row is a mapping: pass dict(row)." if TableRow.__name__ in str(error) else ""
        return Failure(
            _storable(f"{type(error).__name__}: {error}"[:_MAX_ERROR] + row + hint),
            cause,
            _storable("".join(traceback.format_exception(error))[-_MAX_TRACEBACK:]),
            trace(lookups),
            wait,
        )

    def _retrying(self, first: Success | Failure, *, asynchronous: bool) -> Any:
        """Entered only after a first attempt has failed, since it costs more than a trivial function does."""
        import asyncio

        import tenacity

        backoff = tenacity.wait_exponential_jitter(_FIRST_WAIT_S, max=30, jitter=_FIRST_WAIT_S / 2)
        retrying = (tenacity.AsyncRetrying if asynchronous else tenacity.Retrying)(
            retry=tenacity.retry_if_result(lambda each: is_transient(each) and each.retry_after <= LONGEST_WAIT_S),
            # To wait until the timeout would turn passing trouble into the item's fault.
            stop=tenacity.stop_after_attempt(1 + (self._retries if self._exhausted < _OUTAGE else 0))
            | tenacity.stop_before_delay(self._timeout / 2),
            wait=lambda state: max(backoff(state), state.outcome.result().retry_after if state.outcome else 0),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        earlier = [first]

        async def resume_async(attempt: Callable[[Any], Any], task: Any) -> Any:
            if self.limiter and not earlier:
                await asyncio.sleep(self.limiter.book())
            return earlier.pop() if earlier else await attempt(task)

        def resume(attempt: Callable[[Any], Any], task: Any) -> Any:
            if self.limiter and not earlier:
                time.sleep(self.limiter.book())
            return earlier.pop() if earlier else attempt(task)

        return lambda attempt, task: retrying(resume_async if asynchronous else resume, attempt, task)

    def _tallied(self, outcome: Success | Failure) -> Success | Failure:
        self._exhausted = self._exhausted + 1 if is_transient(outcome) else 0
        return outcome


class MediaJob(ItemJob):
    """A row is a name, a path, a mime type, metadata and a blob."""

    def _rows(self, result: Any, item: Subject) -> tuple[str, Sequence[Any]]:
        if result is None:
            return "", ()
        if (
            isinstance(result, bytes | bytearray | memoryview | str)
            or hasattr(result, "read")
            or not _is_several(result)
        ):
            return "", (self._row(result, None),)
        return "", [self._row(each, number) for number, each in enumerate(result, 1) if each is not None]

    def _row(self, result: Any, number: int | None) -> tuple[Any, ...]:
        file = result if isinstance(result, File) else File(result)
        data = file.data.encode() if isinstance(file.data, str) else file.data
        mime, inherited, blob = store_content(data, file.name or file.path or "the result", self._writer)
        name = file.name
        if number and not (name or file.path):
            name = f"{number:04}{extension(mime) or '.bin'}"
        properties = inherited if file.metadata is None else metadata.encode(file.metadata, "File")
        return name, file.path, mime, properties, *blob


class RowsJob(ItemJob):
    most_chunk_bytes = 4 << 20
    _usual: tuple[object, str] = (None, "")
    """The last result's columns and types, if they alone gave its shape, and that shape."""

    def unflushed(self) -> Sequence[PackEntry]:
        return ()

    def _rows(self, result: Any, item: Subject) -> tuple[str, Sequence[Any]]:
        outline = shapes.outline(result)
        if outline and outline == self._usual[0]:
            return self._usual[1], (tuple(result.values()),)
        shape, rows = self._shaped(result, item)
        if outline and not any(name in result for name in _key(item)):
            self._usual = outline, shape
        return shape, rows

    def _shaped(self, result: Any, item: Subject) -> tuple[str, Sequence[Any]]:
        if result is None:
            return "", ()
        if (fields := shapes.as_mapping(result)) is not None:
            result = (fields,)
        elif hasattr(result, "to_dicts"):  # a Polars frame
            result = result.to_dicts()
        rows = []
        seen: dict[shapes.Shape, None] = {}
        for each in result if _is_several(result) and not isinstance(result, str | bytes) else (result,):
            if each is not None:
                row, shape = shapes.shaped_row(self._fields(each, item))
                rows.append(row)
                seen[shape] = None
        return shapes.as_text(tuple(seen)) if rows else "", rows

    def _fields(self, result: object, item: Subject) -> Any:
        if (fields := shapes.as_mapping(result)) is None:
            raise InvalidInputError(f"The function gave a {type(result).__name__}. Return a dict, several, or None.")
        for name in _key(item):
            if name in fields and fields[name] == (item[name] if isinstance(item, TableRow) else item.path):
                fields = {other: value for other, value in fields.items() if other != name}
        for name in fields:
            if name in _key(item) or str(name).startswith(RESERVED_PREFIX):
                raise InvalidInputError(
                    f"The column name {name!r} is taken, by the input's key or by us. Pick another."
                )
        return fields


class GroupsJob(RowsJob):
    """A group's members are the handles of items, or a series of rows that each begin with their key."""

    def _call(self, task: Any, item: Any, lookups: Lookups) -> Any:
        if isinstance(item.members, list):
            members: Any = [Item(row, self._reader) for row in item.members]
        else:
            members = item.members.struct.unnest().drop(item.members.struct.fields[0], *item.key)
        return super()._call(task, members, lookups)

    def _labels(self, item: Any) -> list[str]:
        return [row[0] for row in item.members] if isinstance(item.members, list) else []


def _key(item: Subject) -> tuple[str, ...]:
    return item.key if isinstance(item, TableRow) else ("path",)


def _is_several(result: object) -> bool:
    return isinstance(result, Iterable) and not isinstance(result, dict)


def is_transient(outcome: object) -> bool:
    return type(outcome) is Failure and outcome.cause == TRANSIENT


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
