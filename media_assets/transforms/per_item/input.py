"""The input of a per-item transform: a media set, or a keyed table."""

from media_assets.nodes.inputs import MediaSetInput, StoredWindow, TableInput
from media_assets.nodes.node import Node
from media_assets.store.documents import Position
from media_assets.store.head import Head


class ItemsOrRows(MediaSetInput):
    """A set that is given by name shows its kind only once it exists."""

    def __init__(self, source: Node | str, *, batch_limit: int | None = None) -> None:
        is_table = isinstance(source, Node) and "media_set" not in source.outputs.values()
        given = (TableInput if is_table else MediaSetInput)(source)
        super().__init__(given.name, batch_limit=batch_limit)
        self.node = given.node

    def window(self, head: Head, position: Position | None, *, restart: bool, limit: int | None) -> StoredWindow:
        manifest = head.manifest(self.name)
        if manifest and manifest.kind == "table":
            return TableInput(self.name).window(head, position, restart=restart, limit=limit)
        return super().window(head, position, restart=restart, limit=limit)
