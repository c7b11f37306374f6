"""The pipelines of one code location share a graph, a store, the jobs and the sensor.

Those are the same objects for every pipeline, which is what lets `Definitions.merge` join them. They find the pipelines
among the location's resources.
"""

import hashlib
from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

import dagster as dg

from media_assets.errors import DefinitionError
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.project import RESOURCE, Project, StoreLike, projects_in

STORE = "media_store"
_stores = WeakValueDictionary[StoreLike, dg.ResourceDefinition]()


def store_resource(store: StoreLike) -> dg.ResourceDefinition:
    """Dagster refuses to merge pipelines for which this differs."""
    return _stores.setdefault(store, dg.ResourceDefinition(lambda _: store, description="Where the sets are kept."))


class Pipeline(dg.ResourceDefinition):
    def __init__(self, project: Project, sensor: Any = None) -> None:
        super().__init__(lambda _: project, description="A pipeline of media sets.")
        self.project, self.sensor = project, sensor
        self.key = f"{RESOURCE}_{hashlib.sha256(ascii(sorted(project.graph.producers)).encode()).hexdigest()[:6]}"


def project_of(resources: Mapping[str, Any]) -> Project:
    first, *others = projects = projects_in(resources) or _none()
    if not others:
        return first
    nodes = [node for each in projects for node in each.graph.nodes]
    graph = Graph(nodes, {key: value for each in projects for key, value in each.graph.resources.items()})
    given = {key: value for each in projects for key, value in each.resources.items()}
    return Project(graph, first.store, given)


def _none() -> list[Project]:
    raise DefinitionError("No pipeline is among the resources. Pass on the whole result of to_definitions.")
