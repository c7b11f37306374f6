"""Building one node as a Dagster step does, without the cost of a run around it."""

from contextlib import closing
from functools import partial

from media_assets.nodes import runner
from media_assets.nodes.node import Request
from media_assets.pipeline.summary import Summary


class _Committing:
    """A node whose transactions are handed to `commit`, in place of being committed."""

    def __init__(self, node, commit):
        self._node, self._commit = node, commit

    def __getattr__(self, name):
        return getattr(self._node, name)

    def propose(self, request):
        with closing(self._node.propose(request)) as proposals:
            for proposal in proposals:
                proposal.transaction.commit = partial(self._hand_over, proposal.transaction)
                yield proposal

    def _hand_over(self, transaction):
        del transaction.commit
        self._commit(transaction)


def run(node, store, commit=None, **options):
    outcomes = list(runner.run(_Committing(node, commit) if commit else node, Request(store.head(), **options)))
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
