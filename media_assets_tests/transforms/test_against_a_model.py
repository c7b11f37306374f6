"""Random histories, run on the engine and on a model made of lists."""

import copy
import itertools
import tempfile
from dataclasses import dataclass, field

import polars as pl
import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

import media_assets as ma
from media_assets.nodes import runner
from media_assets.nodes.node import Request
from media_assets_tests.transforms.probe import MODES, fail, held, texts
from media_assets_tests.transforms.probe import copy as copy_items

PATHS = st.sampled_from("abcd")
BRANCHES = st.sampled_from(["main", "main", "dev"])


def newest(items):
    """An item is its path and a serial number, as in `a017`."""
    return set({item[0]: item for item in sorted(items)}.values())


@dataclass
class Source:
    generation: int
    items: list


@dataclass
class Track:
    """One snapshot and the increments after it."""

    origin: tuple
    delivered: list = field(default_factory=list)
    copied: list = field(default_factory=list)


@dataclass
class Branch:
    source: Source | None = None
    shown: Track | None = None
    hidden: Track | None = None


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.store = ma.Store(self.folder.name)
        self.branches = {"main": Branch(), "dev": Branch()}
        self.serial, self.version, self.keys = itertools.count(), 1, set()
        self.dev_exists = False

    def teardown(self):
        self.folder.cleanup()

    def source(self, branch):
        return self.branches[branch].source or self.branches["main"].source

    @initialize(paths=st.lists(PATHS, min_size=1, max_size=6))
    def start(self, paths):
        self.replace("main", paths)

    def write(self, branch, source, mode, deleted, paths):
        with self.store.on_branch(branch).media_set("src").write(mode) as out:
            for path in deleted:
                out.delete_media_item(path)
                source.items = [item for item in source.items if item[0] != path]
            for path in paths:
                source.items.append(f"{path}{next(self.serial):03}")
                out.put_media_item(source.items[-1].encode(), path)
        self.branches[branch].source = source
        self.dev_exists |= branch == "dev"

    @rule(branch=BRANCHES, deleted=st.lists(PATHS, max_size=2), paths=st.lists(PATHS, max_size=4))
    def modify(self, branch, deleted, paths):
        source = copy.deepcopy(self.source(branch))
        if paths or any(item[0] in deleted for item in source.items):
            self.write(branch, source, "modify", deleted, paths)

    @rule(branch=BRANCHES, paths=st.lists(PATHS, max_size=4))
    def replace(self, branch, paths):
        self.write(branch, Source(next(self.serial), []), "replace", [], paths)

    @rule(version=st.integers(1, 2))
    def set_semantic_version(self, version):
        self.version = version

    @precondition(lambda self: self.dev_exists)
    @rule()
    def delete_branch(self):
        self.store.delete_branch("dev")
        self.branches["dev"], self.dev_exists = Branch(), False

    @precondition(lambda self: not self.dev_exists)
    @rule()
    def fork(self):
        self.store.fork("dev")
        self.branches["dev"], self.dev_exists = copy.deepcopy(self.branches["main"]), True

    @rule(branch=BRANCHES, limit=st.sampled_from([None, 1, 2, 3]))
    def catch_up(self, branch, limit):
        self.build(branch, limit, None, None)
        track, source = self.branches[branch].shown, self.source(branch)
        assert set(source.items) <= set(track.delivered)
        assert self.build(branch, limit, None, None) == 0

    @rule(branch=BRANCHES, limit=st.integers(1, 3), ending=st.sampled_from(["abort", "fail"]), after=st.integers(0, 2))
    def stop_early(self, branch, limit, ending, after):
        self.build(branch, limit, ending, after)

    def build(self, name, limit, ending, after):
        branch, source, store = self.branches[name], self.source(name), self.store.on_branch(name)
        origin, calls = (source.generation, self.version), []

        def function(ctx, src, out, log):
            # A hidden rebuild goes on while it is still the one that is due; so does what is shown.
            track = next((t for t in (branch.hidden, branch.shown) if t and t.origin == origin), None)
            assert ctx.is_incremental == (track is not None)
            hidden = branch.shown is not None and track is not branch.shown
            track = copy.deepcopy(track) or Track(origin)
            previous = [item for item in source.items if item in track.delivered]
            unread = [item for item in source.items if item not in track.delivered]
            added = unread[:limit]
            assert ctx.has_more == (added != unread)
            for deduplicate, visible in ((False, set(previous + added)), (True, newest(previous + added))):
                read = {mode: texts(src, mode, deduplicate) for mode in MODES}
                assert read["current"] == sorted(read["added"] + read["previous"]) == sorted(visible)
                assert read["added"] == sorted(visible & set(added))
                assert not set(read["removed"]) & visible
                mirror = set(texts(out, "previous")) if deduplicate else None
                if deduplicate and ctx.is_incremental:
                    assert (mirror - set(read["removed"])) | set(read["added"]) == visible
            for path in src.dataframe("removed")["path"]:
                if path not in src.dataframe("current")["path"]:
                    out.delete_media_item(path)
            copy_items(src, out)
            log.write_dataframe(pl.DataFrame({"item": texts(src, deduplicate=False)}, {"item": pl.String}))
            if len(calls) == after:
                ctx.abort_job() if ending == "abort" else fail(ctx)
            calls.append(ctx)
            track.delivered += added
            track.copied = sorted(visible)
            branch.shown, branch.hidden = (branch.shown, track) if hidden and ctx.has_more else (track, None)
            self.dev_exists |= name == "dev"

        sets = {"out": ma.MediaSetOutput("out"), "log": ma.TableOutput("log")}
        plain = ma.transform(version=1, src=ma.MediaSetInput("src", batch_limit=limit), **sets)(function)
        node = ma.incremental(semantic_version=self.version)(plain)
        pending, keys = node.pending(store.head()), []
        try:
            keys += (outcome.partition for outcome in runner.run(node, Request(store.head())) if outcome.partition)
        except RuntimeError:
            assert ending == "fail"
        assert keys == list(pending.increments)[: len(calls)]
        assert ending or bool(calls) == bool(pending.reason)
        assert not self.keys & set(keys)
        self.keys |= set(keys)
        self.check_outputs()
        return len(calls)

    def check_outputs(self):
        for name, branch in self.branches.items():
            store, track = self.store.on_branch(name), branch.shown
            if track:
                assert held(store) == track.copied
                assert sorted(store.table("log").dataframe()["item"]) == sorted(track.delivered)


QUICK = settings(max_examples=25, stateful_step_count=20, phases=[Phase.generate])  # shrinking takes minutes
THOROUGH = settings(max_examples=300, stateful_step_count=20)


@pytest.mark.parametrize("effort", [QUICK, pytest.param(THOROUGH, marks=pytest.mark.long)], ids=["quick", "thorough"])
def test_added_and_previous_make_current_and_each_item_is_delivered_once(effort):
    run_state_machine_as_test(seed(3)(Histories), settings=effort)
