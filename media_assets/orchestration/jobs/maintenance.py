"""Garbage collection as a job, with a schedule that is off until someone switches it on."""

import dataclasses

import dagster as dg
from pydantic import Field

from media_assets.errors import ConflictError
from media_assets.orchestration.resources import RUN
from media_assets.pipeline.deployment import own_branch
from media_assets.store.store import Store


class Retention(dg.Config):
    keep_days: float = Field(default=30, ge=0, description="How much history to keep.")
    dry_run: bool = Field(default=False, description="Only report what would be removed.")
    verify: bool = Field(default=False, description="Then check every hash, which reads the whole store.")


@dg.op(required_resource_keys={RUN})
def collect_garbage(context: dg.OpExecutionContext, config: Retention) -> None:
    if own_branch() and not config.dry_run:
        raise dg.Failure("A branch deployment shares production's store, so it collects no garbage. Run it there.")
    store: Store = getattr(context.resources, RUN).store
    try:
        report = store.gc(keep_days=config.keep_days, dry_run=config.dry_run)
        context.log.info(", ".join(f"{name}: {value:,}" for name, value in dataclasses.asdict(report).items()))
    except ConflictError as error:  # another collection is doing the same work
        context.log.info(f"Skipped: {error}")
    if config.verify and not (found := store.verify()):
        raise dg.Failure("\n".join(["The store is damaged. `media-assets verify` lists it all.", *found.problems[:20]]))


@dg.job(
    description="Remove old history and the bytes that nothing needs any more, from the whole store.",
    config={"ops": {"collect_garbage": {"config": Retention().model_dump()}}},
    executor_def=dg.in_process_executor,
)
def maintenance() -> None:
    collect_garbage()


weekly_maintenance = dg.ScheduleDefinition(
    name="weekly_maintenance",
    job=maintenance,
    cron_schedule="0 3 * * 0",
    execution_timezone="UTC",
    description="Collects garbage on Sundays, keeping 30 days of history.",
)
