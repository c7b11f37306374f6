"""What a run's selection means, worked out once for all its steps."""

from collections.abc import Collection

import dagster as dg

from media_assets.orchestration import naming
from media_assets.orchestration.ui.records import Records
from media_assets.pipeline.goal import Goal, SelectedNodes
from media_assets.pipeline.graph import Graph


class RunScope:
    """A `whole_job` was launched as it is. A `planned` selection follows from the goal, and so adds nothing to it."""

    def __init__(
        self,
        instance: dg.DagsterInstance,
        graph: Graph,
        goal: Goal,
        selected: Collection[dg.AssetKey],
        *,
        whole_job: bool,
        planned: bool,
    ) -> None:
        ours = {naming.asset_key(name): producer for name, producer in graph.producers.items()}
        companions = {naming.increments_key(each) for each in graph.nodes}
        self.has_plain_assets = bool(set(selected) - set(ours) - companions)
        self.nodes = {ours[key] for key in selected if key in ours}
        selection = SelectedNodes(self.nodes, by_name=not (whole_job or self.has_plain_assets))
        self.roles = goal.roles(graph, None if planned else selection)
        self.earlier = Records(instance, graph, self.nodes)
