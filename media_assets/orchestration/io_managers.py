"""The IO managers. Every commit of a run goes through one of them."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import dagster as dg

from media_assets.errors import InvalidInputError
from media_assets.orchestration.resources import RUN
from media_assets.orchestration.ui import display
from media_assets.pipeline.summary import Summary
from media_assets.store.documents import Kind
from media_assets.store.names import set_name
from media_assets.store.sets import MediaSet, Table
from media_assets.store.store import Store
from media_assets.store.transaction import Transaction
from media_assets.store.write_requests import Modify, Replace
from media_assets.store.writers import MediaSetWriter, TableWriter


class SetIOManager(dg.IOManager):
    """An asset gets a reading handle for each input, and returns `ma.Modify` or `ma.Replace`."""

    key: ClassVar[str]
    _handle: ClassVar[type[MediaSet] | type[Table]]

    def __init__(self, store: Store) -> None:
        self._store = store

    def commit(self, transaction: Transaction) -> None:
        """A step can yield an output only once, so transforms call this for each increment."""
        transaction.commit()

    def load_input(self, context: dg.InputContext) -> MediaSet | Table:
        return self._open(context.asset_key)

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        if isinstance(obj, Summary):  # one of our own steps, which has committed already
            return
        target = self._open(context.asset_key)
        if not isinstance(obj, Modify | Replace):
            raise InvalidInputError(
                f"{target.name} returned a {type(obj).__name__}. Say how to write it: "
                "return ma.Modify(...) to add to the set, or ma.Replace(...) to leave only this."
            )
        before = self._store.head().manifest(target.name)
        with target.write(obj.mode) as writer:
            self._write(writer, obj)
        context.add_output_metadata(display.of_upload(self._store.head(), target.name, before, obj.mode))

    def _open(self, key: dg.AssetKey) -> MediaSet | Table:
        return self._handle(self._store.head(), set_name("/".join(key.path)), self.commit)

    @abstractmethod
    def _write(self, writer: Any, request: Modify | Replace) -> None: ...

    @classmethod
    def definition(cls) -> dg.IOManagerDefinition:
        return dg.IOManagerDefinition(
            lambda context: cls(getattr(context.resources, RUN).store),
            required_resource_keys={RUN},
            description=cls.__doc__,
        )


class MediaSetIOManager(SetIOManager):
    """Reads and writes media sets, by modify or replace."""

    key, _handle = "media_set_io_manager", MediaSet

    def _write(self, writer: MediaSetWriter, request: Modify | Replace) -> None:
        if not isinstance(request.contents, Mapping):
            raise InvalidInputError(f"{writer.name} is a media set. Give it a mapping of paths to contents.")
        deleted = request.delete if isinstance(request, Modify) else ()
        for path in [deleted] if isinstance(deleted, str) else deleted:
            writer.delete_media_item(path)
        for path, content in request.contents.items():
            writer.put_media_item(content, path)


class TableIOManager(SetIOManager):
    """Reads and writes tables, by modify or replace."""

    key, _handle = "table_io_manager", Table

    def _write(self, writer: TableWriter, request: Modify | Replace) -> None:
        if isinstance(request, Modify) and request.delete:
            raise InvalidInputError(f"{writer.name} is a table, which has no paths to delete. Use ma.Replace.")
        if not (isinstance(request.contents, Mapping) and not request.contents):
            writer.write_dataframe(request.contents)  # type: ignore[arg-type]


IO_MANAGERS: Mapping[Kind, type[SetIOManager]] = {"media_set": MediaSetIOManager, "table": TableIOManager}
