"""Telling a killed run from a slow one.

Dagster's default launcher cannot, so a killed run stays "started" for ever, and keeps its sets' pools and its place in
the queue.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import psutil

from media_assets.orchestration import unofficial

HEARTBEAT_TAG, _MISSED_TAG = "media_assets/heartbeat", "media_assets/missed"
_PROCESS_TAG = ".dagster/media_assets_process"  # the UI hides tags with this prefix
HEARTBEAT_S = 30
_PATIENCE_S = 3 * HEARTBEAT_S
_LOOKS_A_BEAT = 10
_log = logging.getLogger(__name__)


@contextmanager
def heartbeat(instance: dg.DagsterInstance, run: dg.DagsterRun | None, pools: Iterable[str]) -> Iterator[None]:
    """Meanwhile it sees to the `pools` that the run may be waiting for."""
    done, told, pools = threading.Event(), set[str](), set(pools)

    def beat(run: dg.DagsterRun) -> None:
        looks = 0
        while not done.wait(HEARTBEAT_S / _LOOKS_A_BEAT):
            try:
                if (looks := looks + 1) % _LOOKS_A_BEAT == 0:
                    unofficial.tag_run(instance, run.run_id, {HEARTBEAT_TAG: str(int(time.time()))})
                _free_pools(instance, run, pools, told)
            except Exception as error:  # each storage has its own errors, and a run outlives its database's restart
                _log.warning("The run's heartbeat was not recorded: %s", error)

    if run:
        if unofficial.is_shared(instance):
            unofficial.tag_run(instance, run.run_id, {_PROCESS_TAG: f"{_machine()} {os.getpid()}"})
        threading.Thread(target=beat, args=[run], daemon=True).start()
    try:
        yield
    finally:
        done.set()


def fail_killed_runs(instance: dg.DagsterInstance, is_ours: Callable[[dg.DagsterRun], object]) -> None:
    for run in unofficial.runs_with(instance, statuses=[dg.DagsterRunStatus.STARTED]):
        _fail_if_killed(instance, run, is_ours)


def _fail_if_killed(
    instance: dg.DagsterInstance, run: dg.DagsterRun, is_ours: Callable[[dg.DagsterRun], object]
) -> None:
    """A silent run is first only noted: after an outage or a laptop's sleep, a live one needs time to be heard."""
    now, newest = time.time(), unofficial.events_of(instance, run.run_id, limit=1)
    heard = max([float(run.tags.get(HEARTBEAT_TAG, 0)), *(event.timestamp for event in newest)])
    missed, is_gone = float(run.tags.get(_MISSED_TAG, 0)), _is_gone(run)
    if not is_gone and (now - heard < _PATIENCE_S or not (HEARTBEAT_TAG in run.tags or is_ours(run))):
        return
    # Under another executor only our own steps beat, each in a process that ends before the run does.
    if not unofficial.is_one_process(instance, run):
        return
    if not is_gone and missed <= heard:
        unofficial.tag_run(instance, run.run_id, {_MISSED_TAG: str(int(now))})
    elif (is_gone or now - missed > _PATIENCE_S) and not _has_ended(instance, run.run_id):
        why = "has gone" if is_gone else f"has given no sign of life for {now - heard:.0f} s"
        unofficial.fail_run(instance, run, f"Its process {why}. What it committed is kept.")
        unofficial.free_slots(instance, run.run_id)


def _free_pools(instance: dg.DagsterInstance, run: dg.DagsterRun, pools: Collection[str], told: set[str]) -> None:
    for pool, slots in unofficial.pool_slots(instance, pools).items():
        for holder in slots.holding - {run.run_id} if run.run_id in slots.waiting else ():
            if (other := instance.get_run_by_id(holder)) and not other.is_finished:
                _fail_if_killed(instance, other, lambda run: True)
            if _has_ended(instance, holder):
                unofficial.free_slots(instance, holder)
            elif (why := f"Waiting for run {holder[:8]}, which holds the pool {pool}.") not in told:
                told.add(why)
                _log.warning(why)
                unofficial.tell_run(instance, run, why)


def _has_ended(instance: dg.DagsterInstance, run_id: str) -> bool:
    return not (run := instance.get_run_by_id(run_id)) or run.is_finished


def _is_gone(run: dg.DagsterRun) -> bool:
    """Only a run on this machine is known to be."""
    machine, _, pid = run.tags.get(_PROCESS_TAG, "").rpartition(" ")
    try:
        return machine == _machine() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _machine() -> str:
    """Where a process id means the same, which it does not between containers."""
    linux = ""
    with suppress(OSError):
        linux = Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    return f"{socket.gethostname()} {linux}"
