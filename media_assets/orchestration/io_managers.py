"""The IO managers. Every read and write of a set in a run goes through one of them."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import dagster as dg

from media_assets.errors import InvalidInputError
from media_assets.orchestration.resources import RUN
from media_assets.orchestration.ui import display
from media_assets.store.documents import Kind
from media_assets.store.head import Head
from media_assets.store.names import set_name
from media_assets.store.sets import MediaSet, Table
from media_assets.store.store import open_set
from media_assets.store.transaction import Write
from media_assets.store.write_requests import Modify, Replace
from media_assets.store.writers import MediaSetWriter, TableWriter

HEAD = "media_assets/head"
"""In an input's metadata, the moment of the store at which a node reads."""


class SetIOManager(dg.IOManager):
    """A plain asset returns `ma.Modify` or `ma.Replace`. A node hands over an `ma.Write` for each increment."""

    key: ClassVar[str]
    _handle: ClassVar[type[MediaSet] | type[Table]]

    def write(self, write: Write) -> None:
        """Every write comes through here. If it raises, nothing of that increment is committed."""
        write.apply()

    def load_input(self, context: dg.InputContext) -> MediaSet | Table:
        return self._open(context, (context.definition_metadata or {}).get(HEAD) or _head(context))

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        if isinstance(obj, Write):
            self.write(obj)
            return
        target = self._open(context, head := _head(context))
        if not isinstance(obj, Modify | Replace):
            raise InvalidInputError(
                f"{target.name} returned a {type(obj).__name__}. Say how to write it: "
                "return ma.Modify(...) to add to the set, or ma.Replace(...) to leave only this."
            )
        with target.write(obj.mode, key=obj.key) as writer:
            self._fill(writer, obj.contents, obj.delete if isinstance(obj, Modify) else ())
        context.add_output_metadata(
            display.of_upload(head.refreshed(), target.name, head.manifest(target.name), obj.mode)
        )

    def _open(self, context: dg.InputContext | dg.OutputContext, head: Head) -> MediaSet | Table:
        return self._handle(head, set_name("/".join(context.asset_key.path)), self.write)

    @abstractmethod
    def _fill(self, writer: Any, contents: Any, deleted: Any) -> None: ...

    def definition(self) -> dg.IOManagerDefinition:
        return dg.IOManagerDefinition(lambda _: self, required_resource_keys={RUN}, description=self.__doc__)


class MediaSetIOManager(SetIOManager):
    """Reads and writes media sets, by modify or replace."""

    key, _handle = "media_set_io_manager", MediaSet

    def _fill(self, writer: MediaSetWriter, contents: Any, deleted: Any) -> None:
        if not isinstance(contents, Mapping):
            raise InvalidInputError(f"{writer.name} is a media set. Give it a mapping of paths to contents.")
        for path in [deleted] if isinstance(deleted, str) else deleted:
            writer.delete_media_item(path)
        for path, content in contents.items():
            writer.put_media_item(content, path)


class TableIOManager(SetIOManager):
    """Reads and writes tables, by modify or replace."""

    key, _handle = "table_io_manager", Table

    def _fill(self, writer: TableWriter, contents: Any, deleted: Any) -> None:
        if len(deleted):
            writer.delete_rows(deleted)
        if not (isinstance(contents, Mapping) and not contents):
            writer.write_dataframe(contents)


def _head(context: dg.InputContext | dg.OutputContext) -> Head:
    head: Head = getattr(context.resources, RUN).store.head()
    return head


IO_MANAGERS: Mapping[Kind, type[SetIOManager]] = {"media_set": MediaSetIOManager, "table": TableIOManager}


def load(context: dg.OpExecutionContext, head: Head, name: str, kind: Kind) -> None:
    """Have an input's manager open it for a node, which works out its increments from the set as it stands."""
    key, asset = IO_MANAGERS[kind].key, dg.AssetKey(name.split("/"))
    asked = dg.InputContext(
        name=name,
        asset_key=asset,
        definition_metadata={HEAD: head},
        resources=context.resources,
        log_manager=context.log,
    )
    opened, expected = getattr(context.resources, key).load_input(asked), open_set(head, name)
    if not (type(opened) is type(expected) and (opened.name, opened.version) == (name, expected.version)):
        raise InvalidInputError(f"{key} gave {opened!r:.100} for {name!r}. Return what its base class loads.")


def apply(context: dg.OpExecutionContext, write: Write) -> None:
    """A step can yield an output only once, so each increment's writes are handed to their managers here."""
    key, asset = IO_MANAGERS[write.kind].key, dg.AssetKey(write.name.split("/"))
    given = dg.OutputContext(
        name=write.name,
        asset_key=asset,
        run_id=context.run.run_id,
        resources=context.resources,
        log_manager=context.log,
    )
    getattr(context.resources, key).handle_output(given, write)
