"""A transform's outputs."""

from typing import ClassVar

from media_assets.nodes.node import defined_name
from media_assets.store.documents import Kind
from media_assets.store.rows.table_keys import KeyColumns, as_columns


class Output:
    kind: ClassVar[Kind]
    key: tuple[str, ...] = ()

    def __init__(self, name: str, *, transactionless: bool = False) -> None:
        self.name, self.transactionless = defined_name(name), transactionless


class MediaSetOutput(Output):
    """A media set to write. A transactionless one shows each write soon, and keeps it if the build fails."""

    kind = "media_set"


class TableOutput(Output):
    """A table to write. With a `key`, a row takes the place of the one with its key, and per-item steps can follow."""

    kind = "table"

    def __init__(self, name: str, *, key: KeyColumns = (), transactionless: bool = False) -> None:
        super().__init__(name, transactionless=transactionless)
        self.key = as_columns(key)
