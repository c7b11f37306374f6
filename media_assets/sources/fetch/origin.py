"""What every origin of files has in common, be it a disk, a bucket or a web server. Workers import it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from media_assets.failures import CHANGING, UNREADABLE, Failure

Fetched = tuple[str | None, str, str | None, str, int, str | None, int | None, str | None]
"""A file's stamp, mime type and SHA-1, then its blob. It is a plain tuple because those cross processes fastest."""

STILL_CHANGING = Failure("It is still changing, and is left for the next scan.", CHANGING)


def unusable_path(fault: str) -> Failure:
    return Failure(f"Its path cannot be used: {fault}. Rename it.", UNREADABLE)


class Keeping(NamedTuple):
    """What to keep of a file that is read, besides its SHA-256."""

    copy: bool = True
    sha1: bool = False


@dataclass
class Scan:
    """A stamp changes whenever its file does. What is at or under a path in `failures` is unknown, not deleted."""

    paths: list[str] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)
    broken_links: list[str] = field(default_factory=list)
    empty_folders: list[str] = field(default_factory=list)
    """The subfolders, each ending in `/`, that hold nothing but clutter."""
    readable_at: float = 0.0
    """The monotonic time from which the files may be read."""
