"""Garbage collection as a job, with a schedule that is off until someone switches it on."""

import dataclasses

import dagster as dg
from pydantic import Field

from media_assets.orchestration.resources import RUN


class Retention(dg.Config):
    keep_days: float = Field(default=30, ge=0, description="How much history to keep.")
    dry_run: bool = Field(default=False, description="Only report what would be removed.")


@dg.op(required_resource_keys={RUN})
def collect_garbage(context: dg.OpExecutionContext, config: Retention) -> None:
    report = getattr(context.resources, RUN).store.gc(keep_days=config.keep_days, dry_run=config.dry_run)
    context.log.info(", ".join(f"{name}: {value}" for name, value in dataclasses.asdict(report).items()))


@dg.job(description="Remove old history and the bytes that nothing needs any more, from the whole store.")
def maintenance() -> None:
    collect_garbage()


weekly_maintenance = dg.ScheduleDefinition(
    name="weekly_maintenance",
    job=maintenance,
    cron_schedule="0 3 * * 0",
    execution_timezone="UTC",
    description="Collects garbage on Sundays, keeping 30 days of history.",
)
