"""Polars' threads do not survive a fork, so in the child of a process that has used them, a query waits for ever."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import polars as pl

from media_assets.errors import StoreError

_IMPORTED_IN = os.getpid()
_PROBE_S = 5
_CALL = """import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from media_assets.store.rows.forks import answer
answer()"""

_queried_in: list[int] = []
"""The process that has Polars' threads, or 0 for an unknown ancestor."""
_Result = TypeVar("_Result")


def can_query() -> bool:
    if not _queried_in:
        _queried_in.append(0 if _may_be_forked() and not _answers() else os.getpid())
    return _queried_in[0] == os.getpid()


def require_polars() -> None:
    if not can_query():
        raise StoreError(
            "Sets cannot be queried or written here: this process was forked from one that had used Polars, which "
            "would hang. Make the items or a store.dataset() before the fork, or start processes with 'spawn'."
        )


def wherever_polars_works(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Call it here, or else in a new process, for which the arguments and the result must hold no frame."""
    if can_query():
        return function(*arguments)
    call = pickle.dumps(sys.path) + pickle.dumps((function, arguments))
    done = subprocess.run([sys.executable, "-P", "-c", _CALL], input=call, capture_output=True)
    if done.returncode:
        raise StoreError(
            f"A forked process could not query the store through a new one: {done.stderr[-500:]!r}. "
            "Start processes with 'spawn'."
        )
    result: _Result | Exception = pickle.loads(done.stdout)
    if isinstance(result, Exception):
        raise result
    return result


def answer() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        result: Any = function(*arguments)
    except Exception as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


def _may_be_forked() -> bool:
    processes = sys.modules.get("multiprocessing")
    is_worker = processes and processes.parent_process() and processes.get_start_method(allow_none=True) != "spawn"
    return bool(is_worker) or os.getpid() != _IMPORTED_IN


def _answers() -> bool:
    """Polars does not tell whether the parent's own code has used it, so only trying shows that."""
    probe = threading.Thread(target=pl.LazyFrame({"n": [1, 0]}).sort("n").collect, daemon=True)
    probe.start()
    probe.join(_PROBE_S)
    return not probe.is_alive()
