"""How memory is allocated in a watcher, which is a process of ours."""

import ctypes
import os
import platform
from importlib import import_module

_POLARS_SETTING = "_RJEM_MALLOC_CONF"
_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """By default each thread has memory of its own and keeps what it once needed, so a watcher would creep upward.

    This must come before Polars is imported. Workers do not inherit it.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    inherited = os.environ.get(_POLARS_SETTING, "")  # any parent that has imported Polars sets it
    os.environ[_POLARS_SETTING] = f"narenas:1,tcache:false,{inherited}".rstrip(",")
    import_module("polars")
    os.environ[_POLARS_SETTING] = inherited
