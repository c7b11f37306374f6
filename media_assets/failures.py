"""The one record of an item that could not be read, processed or exported."""

from typing import NamedTuple

TRANSIENT = "transient"
"""No fault of the item. It keeps its outputs, and the next build tries it again."""
FUNCTION, DECODER, UPSTREAM, CRASH, COLLISION = "function", "decoder", "upstream", "crash", "collision"
UNREADABLE, CHANGING, INVALID = "unreadable", "changing", "invalid"
MISSING, DENIED, ARCHIVED, FOREIGN = "missing", "denied", "archived", "foreign"


class Failure(NamedTuple):
    error: str
    cause: str
    traceback: str = ""
    lookups: str | None = None
    """What its call had looked up, since a change there may cure it."""
    retry_after: float = 0
