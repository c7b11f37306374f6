"""How Polars treats freed memory in a watcher, which is a process of ours."""

import os
from importlib import import_module

_SETTING = "_RJEM_MALLOC_CONF"


def return_freed_memory_at_once() -> None:
    """Otherwise each idle thread keeps what it freed. It must come before Polars is imported, and spares workers."""
    if _SETTING not in os.environ:
        os.environ[_SETTING] = "dirty_decay_ms:0,muzzy_decay_ms:0"
        import_module("polars")
        del os.environ[_SETTING]
