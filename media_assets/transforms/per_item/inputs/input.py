"""What a per-item transform reads or looks in: a media set, a table or a virtual table."""

from dataclasses import replace

from media_assets.nodes.inputs import Input, MediaSetInput, StoredWindow, TableInput, batch
from media_assets.nodes.node import Node
from media_assets.store.documents import Position
from media_assets.store.head import Head
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY
from media_assets.store.rows.view import Seen, View
from media_assets.transforms.per_item.worker.contents import Contents
from media_assets.transforms.virtual.tables import VirtualTableInput

Readable = Node | str | VirtualTableInput


class ItemsOrRows(MediaSetInput):
    """A set that is given by name shows its kind only once it exists."""

    def __init__(self, source: Node | str, batch_limit: int | None) -> None:
        is_table = isinstance(source, Node) and "media_set" not in source.outputs.values()
        given = (TableInput if is_table else MediaSetInput)(source)
        super().__init__(given.name, batch_limit=batch_limit)
        self.node = given.node

    def contents(self, head: Head) -> Contents:
        if head.manifest(self.name) is None:
            head.require(self.name, "media_set")
        return Contents.at(head.repository, head.readable()[self.name])

    def window(self, head: Head, position: Position | None, *, restart: bool, limit: int | None) -> StoredWindow:
        manifest = head.manifest(self.name)
        if manifest and manifest.kind == "table":
            return TableInput(self.name).window(head, position, restart=restart, limit=limit)
        return super().window(head, position, restart=restart, limit=limit)


class VirtualRows(Input):
    """It is read whole, and after any change compared by key, like a table that was replaced."""

    in_store = False

    def __init__(self, table: VirtualTableInput, batch_limit: int | None) -> None:
        self.table, self.name, self.batch_limit = table, table.name, batch_limit

    def contents(self, head: Head) -> Contents:
        generation, rows = self.table.whole(head)
        listing = replace(head.repository.listing(None, rows.drop(KEY).schema), key=self.table.key)
        return Contents("table", listing.append(rows), rows.height, generation)

    def snapshot_reason(self, head: Head, position: Position) -> str | None:
        return None

    def has_changed(self, head: Head, position: Position) -> bool:
        return self.contents(head).generation != position.generation

    def window(self, head: Head, position: Position | None, *, restart: bool, limit: int | None) -> StoredWindow:
        contents = self.contents(head)
        goes_on = position is not None and position.generation == contents.generation and not restart
        window = window_over(
            self, head, contents, contents.listing, position.stop if position and goes_on else 0, limit
        )
        replaced = Seen(contents.listing.emptied(), 0, False) if position and not goes_on else None
        return replace(window, view=replace(window.view, seen=replaced))


def reader_of(source: Readable, batch_limit: int | None = None) -> ItemsOrRows | VirtualRows:
    return (
        VirtualRows(source, batch_limit) if isinstance(source, VirtualTableInput) else ItemsOrRows(source, batch_limit)
    )


def window_over(
    source: Input, head: Head, contents: Contents, listing: Listing, start: int, limit: int | None
) -> StoredWindow:
    """Over a listing that was made from `contents`."""
    stop, count = batch(listing, start, limit, None)
    position = Position(contents.generation, contents.location, stop, stop)
    return StoredWindow(source, head.repository, View(listing, start, stop), position, stop < listing.stop, count)
