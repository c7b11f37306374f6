"""Building one node as a Dagster step does, without the cost of a run around it."""

from media_assets.nodes import runner
from media_assets.nodes.node import Request
from media_assets.pipeline.summary import Summary


def run(node, store, **options):
    outcomes = list(runner.run(node, Request(store.head(), **options)))
    return Summary.of(node.name, node, outcomes, store.head())


def counts(summary):
    return summary.added, summary.changed, summary.removed


def failures(store, name):
    return dict(store.head().failures(name).select("path", "error").rows())


def commits(store):
    return store.head().state.number


def results(report):
    return report.rows["result"].to_list()


def errors(report):
    return dict(report.rows.filter(result="failed").select("line", "error").rows())


def properties(store, name="pets"):
    items = store.media_set(name)
    return {path: items.get_media_item_by_path(path).metadata for path in items.dataframe()["path"]}
