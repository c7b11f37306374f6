"""The IO managers. Every read and write of a set in a run goes through one of them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import dagster as dg
import tenacity

from media_assets.errors import BuildError, InvalidInputError
from media_assets.orchestration import naming, unofficial
from media_assets.orchestration.plain import PlainAsset
from media_assets.orchestration.resources import RUN
from media_assets.orchestration.ui import display
from media_assets.store.documents import Kind
from media_assets.store.head import Head
from media_assets.store.names import set_name
from media_assets.store.partitions import MediaSetPartitions, TablePartitions
from media_assets.store.sets import MediaSet, Table, open_set
from media_assets.store.store import Store
from media_assets.store.transaction import Write
from media_assets.store.write_requests import Modify, Replace
from media_assets.store.writers import MediaSetWriter, TableWriter

HEAD = "media_assets/head"
"""In an input's metadata, the moment of the store at which a node reads."""
_TRIES = 30


class _OvertakenError(BuildError):
    """Another partition was written after the table was read. The writer itself would retry a `ConflictError`."""


class SetIOManager(dg.IOManager):
    """A plain asset returns `ma.Modify` or `ma.Replace`. A node hands over an `ma.Write` for each increment."""

    key: ClassVar[str]
    kind: ClassVar[Kind]
    _handle: ClassVar[type[MediaSet] | type[Table]]
    _partitions: ClassVar[type[MediaSetPartitions] | type[TablePartitions]]

    def write(self, write: Write) -> None:
        """Every write comes through here. If it raises, nothing of that increment is committed."""
        write.apply()

    def load_input(self, context: dg.InputContext) -> MediaSet | Table:
        run, name = getattr(context.resources, RUN), _name(context)
        head = (context.definition_metadata or {}).get(HEAD) or run.store.head()
        if context.has_asset_partitions:
            return self._partitions(head, name, context.asset_partition_keys)
        return self._handle(head, name, self.write)

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        if isinstance(obj, Write):
            self.write(obj)
            return
        run, name = getattr(context.resources, RUN), _name(context)
        if not isinstance(obj, Modify | Replace):
            raise InvalidInputError(
                f"{name} returned a {type(obj).__name__}. Say how to write it: "
                "return ma.Modify(...) to add to the set, or ma.Replace(...) to leave only this."
            )
        self._check(name, obj.contents)
        head, node = run.store.head(), run.project.graph.producers.get(name)

        def apply(write: Write) -> None:
            self.write(write)
            if isinstance(node, PlainAsset):
                node.remember(write, head, _began(run.instance, context))

        if context.has_asset_partitions:
            self._write_partitions(run.store, name, obj, context.asset_partition_keys)
        else:
            self._commit(self._handle(head, name, apply), obj)
        context.add_output_metadata(display.of_upload(head.refreshed(), name, head.manifest(name), obj.mode))

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(_OvertakenError),
        stop=tenacity.stop_after_attempt(_TRIES),
        wait=tenacity.wait_random_exponential(0.05, max=2),
        reraise=True,
    )
    def _write_partitions(self, store: Store, name: str, given: Modify | Replace, keys: Sequence[str]) -> None:
        head = store.head()
        request = self._partitions(head, name, keys).request(given)

        def apply(write: Write) -> None:
            is_overtaken = write.transaction.head.manifest(name) != head.manifest(name)
            if is_overtaken and isinstance(given, Replace) and self.kind == "table":
                raise _OvertakenError(f"{name}: other runs kept writing it, so nothing was committed. Try again.")
            self.write(write)

        self._commit(self._handle(head, name, apply), request)

    def _commit(self, target: MediaSet | Table, request: Modify | Replace) -> None:
        with target.write(request.mode, key=request.key) as writer:
            self._fill(writer, request.contents, request.delete if isinstance(request, Modify) else ())

    def _check(self, name: str, contents: Any) -> None:
        return

    @abstractmethod
    def _fill(self, writer: Any, contents: Any, deleted: Any) -> None: ...

    @cached_property
    def definition(self) -> dg.IOManagerDefinition:
        return dg.IOManagerDefinition(lambda _: self, required_resource_keys={RUN}, description=self.__doc__)


class MediaSetIOManager(SetIOManager):
    """Reads and writes media sets, by modify or replace."""

    key, kind, _handle, _partitions = "media_set_io_manager", "media_set", MediaSet, MediaSetPartitions

    def _check(self, name: str, contents: Any) -> None:
        if not isinstance(contents, Mapping):
            raise InvalidInputError(f"{name} is a media set. Give it a mapping of paths to contents.")

    def _fill(self, writer: MediaSetWriter, contents: Any, deleted: Any) -> None:
        for path in [deleted] if isinstance(deleted, str) else deleted:
            writer.delete_media_item(path)
        for path, content in contents.items():
            writer.put_media_item(content, path)


class TableIOManager(SetIOManager):
    """Reads and writes tables, by modify or replace."""

    key, kind, _handle, _partitions = "table_io_manager", "table", Table, TablePartitions

    def _fill(self, writer: TableWriter, contents: Any, deleted: Any) -> None:
        if len(deleted):
            writer.delete_rows(deleted)
        if not (isinstance(contents, Mapping) and not contents):
            writer.write_dataframe(contents)


def _name(context: dg.InputContext | dg.OutputContext) -> str:
    return set_name(naming.name_of(context.asset_key))


def _began(instance: dg.DagsterInstance, context: dg.OutputContext) -> float:
    starts = unofficial.events_of(instance, context.run_id, dg.DagsterEventType.STEP_START)
    return min((each.timestamp for each in starts if each.step_key == context.step_key), default=0)


IO_MANAGERS: Mapping[Kind, SetIOManager] = {"media_set": MediaSetIOManager(), "table": TableIOManager()}


def load(context: dg.OpExecutionContext, head: Head, name: str, kind: Kind) -> None:
    """Have an input's manager open it for a node, which works out its increments from the set as it stands."""
    key = IO_MANAGERS[kind].key
    asked = unofficial.input_context(context, name, naming.asset_key(name), {HEAD: head})
    opened, expected = getattr(context.resources, key).load_input(asked), open_set(head, name)
    if not (type(opened) is type(expected) and (opened.name, opened.version) == (name, expected.version)):
        raise InvalidInputError(f"{key} gave {opened!r:.100} for {name!r}. Return what its base class loads.")


def apply(context: dg.OpExecutionContext, write: Write) -> None:
    """A step can yield an output only once, so each increment's writes are handed to their managers here."""
    given = unofficial.output_context(context, write.name, naming.asset_key(write.name))
    getattr(context.resources, IO_MANAGERS[write.kind].key).handle_output(given, write)
