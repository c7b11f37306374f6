"""A transform's outputs."""

from typing import ClassVar

from media_assets.nodes.node import defined_name
from media_assets.store.documents import Kind


class Output:
    kind: ClassVar[Kind]

    def __init__(self, name: str, *, transactionless: bool = False) -> None:
        self.name, self.transactionless = defined_name(name), transactionless


class MediaSetOutput(Output):
    """A media set to write. A transactionless one shows each write soon, and keeps it if the build fails."""

    kind = "media_set"


class TableOutput(Output):
    """A table to write."""

    kind = "table"
