"""The job that shows what a build would do."""

import dagster as dg

from media_assets.errors import MediaAssetsError
from media_assets.orchestration.resources import RUN, Run, launchpad
from media_assets.orchestration.ui import display
from media_assets.pipeline.planner import make_plan


@dg.op(required_resource_keys={RUN}, out=dg.Out(dg.Nothing))
def show_plan(context: dg.OpExecutionContext) -> None:
    run: Run = getattr(context.resources, RUN)
    try:
        steps = make_plan(run.project.graph, run.project.head(run.settings.branch), run.settings.goal()).dataframe()
    except MediaAssetsError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    # A run's log squeezes a wide table until its words break, which it does not do to Markdown.
    context.add_output_metadata({"plan": display.markdown_table(steps), "rows": display.table(steps, steps.height)})


@dg.job(
    description="Show what a build with these settings would do, and why. It writes nothing.",
    config=launchpad(),
    executor_def=dg.in_process_executor,
)
def plan() -> None:
    show_plan()
