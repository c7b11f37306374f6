"""The Dagster Component that declares a pipeline in YAML."""

import importlib

import dagster as dg
from pydantic import Field

from media_assets.nodes.node import Node
from media_assets.orchestration.automation.options import Sensor
from media_assets.orchestration.components.entries import ExportEntry, FolderEntry, ManifestEntry, Operation, located
from media_assets.orchestration.entry import to_definitions


class MediaPipeline(dg.Component, dg.Model, dg.Resolvable):
    """Versioned media sets: sources, built-in operations and exports, in which only what changed is processed."""

    sources: list[FolderEntry | ManifestEntry] = Field(default=[], description="Folders, buckets and CSV manifests.")
    operations: list[Operation] = Field(default=[], description="Built-in functions of one item.")
    exports: list[ExportEntry] = Field(default=[], description="Sets to mirror to a folder or a bucket.")
    modules: list[str] = Field(default=[], description="Python modules whose nodes and Definitions join the pipeline.")
    store: str | None = Field(default=None, description="In place of $MEDIA_ASSETS_STORE or ./.media_assets.")
    sensor_running: bool | None = Field(default=None, description="Whether the sensor starts switched on.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        root = context.project_root
        nodes = [source.node(root) for source in self.sources]
        values = [value for module in self.modules for value in vars(importlib.import_module(module)).values()]
        nodes += [value for value in values if isinstance(value, Node)]
        others = [value for value in values if isinstance(value, dg.Definitions)]

        def node_or_name(name: str) -> Node | str:
            return next((node for node in nodes if list(node.outputs) == [name]), name)

        for operation in self.operations:
            nodes.append(operation.node(node_or_name(operation.input)))
        nodes += [export.node(root, node_or_name(export.input)) for export in self.exports]
        store = self.store and located(root, self.store)
        return to_definitions(nodes, others, store=store, sensor=Sensor(running=self.sensor_running))
