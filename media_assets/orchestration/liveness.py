"""Telling a killed run from a slow one.

Dagster's default launcher cannot, so a killed run stays "started" for ever, and keeps its sets' pools and its place in
the queue.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import dagster as dg

Tick = dg.SensorEvaluationContext | dg.ScheduleEvaluationContext
HEARTBEAT_TAG, _MISSED_TAG = "media_assets/heartbeat", "media_assets/missed"
HEARTBEAT_S = 30
_PATIENCE_S = 3 * HEARTBEAT_S


@contextmanager
def heartbeat(instance: dg.DagsterInstance | None, run: dg.DagsterRun | None) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_S) and instance and run:
            try:
                instance.add_run_tags(run.run_id, {HEARTBEAT_TAG: str(int(time.time()))})
            except Exception as error:  # each storage has its own errors, and a run outlives its database's restart
                logging.getLogger(__name__).warning("The run's heartbeat was not recorded: %s", error)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def fail_killed_runs(context: Tick, is_ours: Callable[[dg.DagsterRun], object]) -> None:
    """A silent run is first only noted: after an outage or a laptop's sleep, a live one needs time to be heard."""
    instance, now = context.instance, time.time()
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        newest = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
        heard = max([float(run.tags.get(HEARTBEAT_TAG, 0)), *(record.timestamp for record in newest)])
        missed = float(run.tags.get(_MISSED_TAG, 0))
        if now - heard < _PATIENCE_S or not (HEARTBEAT_TAG in run.tags or is_ours(run)):
            continue
        if not _is_one_process(context.repository_def, run.job_name):
            continue
        if missed <= heard:
            instance.add_run_tags(run.run_id, {_MISSED_TAG: str(int(now))})
        elif now - missed > _PATIENCE_S:
            instance.report_run_failed(
                run, f"Its process has given no sign of life for {now - heard:.0f} s. What it committed is kept."
            )


def _is_one_process(repository: dg.RepositoryDefinition | None, job: str) -> bool:
    """Under another executor only our own steps beat, and the run is silent while a plain asset's step works."""
    if repository is None or not repository.has_job(job):
        return False
    return repository.get_job(job).executor_def.name == dg.in_process_executor.name
