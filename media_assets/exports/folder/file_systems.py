"""Calls of Linux that make many small files cheap, and that Python lacks."""

import ctypes
import os
import re
import sys

from media_assets.sources.places import is_within

# Through FUSE, an overlay or a network, `syncfs` may stop short of the disk or lose an error.
_TRUSTED = {"ext4", "xfs", "btrfs", "f2fs", "tmpfs"}
_REPORTS_ERRORS_FROM = [5, 17]
_LIBC = ctypes.CDLL(None)
_AT_FDCWD, _RENAME_NOREPLACE = -100, 1
CAN_RENAME_IF_FREE = hasattr(_LIBC, "renameat2")


def can_sync_whole(folder: str) -> bool:
    """Whether `sync_whole` is as sure as `fsync` for all that lies under a real path."""
    if sys.platform != "linux" or list(map(int, re.findall(r"\d+", os.uname().release)[:2])) < _REPORTS_ERRORS_FROM:
        return False
    import psutil

    try:
        types = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    except OSError:
        return False
    holder = max((point for point in types if is_within(folder, point)), key=len, default="")
    return types.get(holder) in _TRUSTED and not any(is_within(point, folder) for point in types.keys() - {holder})


def sync_whole(descriptor: int) -> bool:
    """False if any write to the file system has failed since the descriptor was opened, whoever made it."""
    # Without a journal, ext4 writes the last metadata after it has emptied the drive's cache. `fsync` empties it again.
    return bool(_LIBC.syncfs(descriptor) == 0 and _LIBC.fsync(descriptor) == 0)


def rename_if_free(old: str, new: str) -> bool:
    """In one step, so that of two processes only one can take a name."""
    return bool(_LIBC.renameat2(_AT_FDCWD, os.fsencode(old), _AT_FDCWD, os.fsencode(new), _RENAME_NOREPLACE) == 0)
