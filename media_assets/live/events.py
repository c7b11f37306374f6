"""Which paths of some folders have changed. Events may be lost, so they only say where to look."""

import os
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import psutil
import watchfiles

from media_assets.sources.places import is_within

_GATHER_MS, _LONGEST_MS, _IDLE_MS = 20, 200, 100
_STILL_S = 0.08
_SOON_S, _LATER_S = 1, 60
# watchfiles hides an overflow. That takes 16,384 unread events, so very many paths or a process that stood still.
_FLOOD_PATHS, _STALL_S = 1000, 2
_NETWORK = ("nfs", "cifs", "smb", "afp", "afs", "webdav", "9p", "drvfs", "virtiofs", "ceph", "lustre", "gpfs", "fuse.")

_Found = dict[str, tuple[int, int]]
_Batch = set[tuple[watchfiles.Change, str]]


class Events(NamedTuple):
    paths: Collection[str] = ()
    """Real paths, each once it has been still for a moment."""
    roots: Collection[str] = ()
    """The folders whose changes bring events: not one that is missing or on a network mount."""
    has_gap: bool = False
    """Whether some may have been lost before these."""


def changes(roots: Collection[str], complain: Callable[[str], None]) -> Generator[Events, None, None]:
    """It answers about ten times a second, and starts again when a folder goes, comes or is replaced."""
    while True:
        found, wait_s = _identities(roots), _LATER_S
        try:
            for events in _followed(list(found)) if found else ():
                wait_s = _SOON_S
                yield events
                if _identities(roots) != found:
                    break
        except (OSError, RuntimeError) as error:
            if wait_s == _LATER_S:
                complain(f"There are no file events ({error}), so changes are found by scans alone.")
        until = time.monotonic() + wait_s
        while _identities(roots) == found and time.monotonic() < until:
            yield Events()
            time.sleep(_IDLE_MS / 1000)


def _followed(roots: list[str]) -> Iterator[Events]:
    """Ends when one of them is deleted or moved, since another may get its inode."""
    real, local = list(map(os.path.realpath, roots)), [root for root in roots if not _is_on_network(root)]
    changed_at = dict[str, float]()
    with closing(_batches(real)) as batches:
        for batch, has_gap in batches:
            if any((watchfiles.Change.deleted, root) in batch for root in real):
                return
            now = time.monotonic()
            changed_at |= {path: now for _, path in batch}
            still = {path for path, moment in changed_at.items() if now - moment >= _STILL_S}
            changed_at = {path: moment for path, moment in changed_at.items() if path not in still}
            yield Events(still, local, has_gap)


def _batches(roots: list[str]) -> Generator[tuple[_Batch, bool], None, None]:
    """Each with whether events may have been lost. Then it watches anew, since a folder made meanwhile has no watch."""
    while True:
        batches = watchfiles.watch(
            *roots,
            watch_filter=None,
            debounce=_LONGEST_MS,
            step=_GATHER_MS,
            rust_timeout=_IDLE_MS,
            yield_on_timeout=True,
            force_polling=False,
            ignore_permission_denied=True,
        )
        with closing(batches), _noticing_stalls() as stalled:
            has_flooded = False
            for number, batch in enumerate(batches):
                has_flooded |= (is_flood := len(batch) >= _FLOOD_PATHS)
                yield batch, number == 0 or is_flood
                if (has_flooded or stalled.is_set()) and not is_flood:
                    break


@contextmanager
def _noticing_stalls() -> Iterator[threading.Event]:
    """Set once the process has stood still. Only another thread can tell that from a long build."""
    stalled, ended = threading.Event(), threading.Event()

    def notice() -> None:
        last = time.monotonic()
        while not ended.wait(_STALL_S / 4):
            before, last = last, time.monotonic()
            if last - before > _STALL_S:
                stalled.set()

    threading.Thread(target=notice, daemon=True).start()
    try:
        yield stalled
    finally:
        ended.set()


def _identities(roots: Collection[str]) -> _Found:
    found: _Found = {}
    for root in roots:
        with suppress(OSError):
            status = os.stat(root)
            found[root] = status.st_dev, status.st_ino
    return found


def _is_on_network(root: str) -> bool:
    """Wholly or in part. What another machine writes there brings no event."""
    root = os.path.realpath(root)
    kinds = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
    own = max((mount for mount in kinds if is_within(root, mount)), key=len, default=None)
    return any(kind.startswith(_NETWORK) for mount, kind in kinds.items() if mount == own or is_within(mount, root))
