import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import media_assets as ma
from media_assets_tests.orchestration.pipelines import copier, latest, launch, plain, source
from media_assets_tests.support import Calls, command, contents, files_under, upload

WORKED_CASE = [
    ("non-recursive", "normal", ["c"]),
    ("smart", "normal", ["b", "c"]),
    ("forced", "normal", ["raw", "a", "b", "c"]),
    ("missing", "normal", ["c"]),
    ("forced", "explicit", ["c"]),
]
CHAIN = """
import os
import media_assets as ma
from media_assets_tests.orchestration.pipelines import plain, source
from media_assets_tests.support import Calls

calls = Calls(os.path.abspath("calls"))
a = plain("a", [source("media")], calls)
b = plain("b", [a], calls, version=2)
defs = ma.to_definitions(plain("c", [b], calls))
"""


def chain(folder, calls, **options_of_b):
    a = plain("a", [source(folder)], calls)
    return ma.to_definitions(plain("c", [plain("b", [a], calls, **options_of_b)], calls))


@pytest.fixture
def built(store, folder, calls):
    """raw -> a -> b -> c, all built."""
    folder.write({"x": "1"})
    ma.build(chain(folder, calls))
    calls.take()


@pytest.mark.parametrize(("strategy", "rebuild", "expected"), WORKED_CASE)
def test_each_strategy_after_an_edit_in_the_middle(built, folder, calls, strategy, rebuild, expected):
    defs = chain(folder, calls, version=2, rebuild=rebuild)
    assert ma.plan(defs, "c", strategy=strategy).will_run == expected
    assert list(ma.build(defs, "c", strategy=strategy)) == expected
    assert calls.take() == [name for name in expected if name != "raw"]


@pytest.mark.parametrize(("strategy", "rebuild", "expected"), WORKED_CASE)
def test_each_strategy_from_the_launchpad(built, folder, calls, instance, strategy, rebuild, expected):
    assert launch(chain(folder, calls, version=2, rebuild=rebuild), instance, strategy=strategy, targets=["c"]).success
    assert calls.take() == [name for name in expected if name != "raw"]


@pytest.mark.parametrize(
    ("job", "expected"),
    [("build_all", "bc"), ("build_missing", "c"), ("build_forced", "abc"), ("build_non_recursive", "abc")],
)
def test_ready_made_jobs(built, folder, calls, instance, job, expected):
    assert launch(chain(folder, calls, version=2), instance, job=job).success
    assert calls.take() == list(expected)


def test_strategies_from_the_commands(built, calls):
    Path("chain.py").write_text(CHAIN)
    planned = json.loads(command("media-assets", "plan", "-f", "chain.py", "c", "--json").stdout)
    assert [(step["set"], step["mode"]) for step in planned if step["runs"]] == [("b", "snapshot"), ("c", "snapshot")]
    command("media-assets", "build", "-f", "chain.py", "c", "--strategy", "missing")
    assert calls.take() == ["c"]
    config = json.dumps({"resources": {"build": {"config": {"strategy": "forced"}}}})
    command("dagster", "asset", "materialize", "-f", "chain.py", "--select", "*b", "--config-json", config)
    assert calls.take() == ["a", "b"]
    refused = command("media-assets", "build", "-f", "chain.py", "--strategy", "froced", check=False)
    assert (refused.returncode, "Did you mean 'forced'?" in refused.stderr) == (1, True)


def test_a_selection_builds_only_what_it_selects(built, folder, calls, instance):
    folder.write({"y": "2"})
    assert launch(chain(folder, calls, version=2), instance, "b").success
    assert calls.take() == ["b"]


def test_sets_that_a_run_passes_over_get_no_materialization_unless_a_later_step_needs_one(
    built, folder, calls, instance
):
    launch(chain(folder, calls), instance, targets=["a"])
    assert [name for name in ("raw", "a", "b", "c") if latest(instance, name)] == ["raw", "a"]


def test_an_explicit_set_is_built_only_when_named(built, folder, calls, instance):
    defs = chain(folder, calls, version=2, rebuild="explicit")
    assert ma.build(defs) == ma.build(defs, "c") == {}
    assert launch(defs, instance).success
    assert calls.take() == []
    assert launch(defs, instance, "b").success
    assert calls.take() == ["b"]


def test_build_all_passes_over_an_explicit_set_that_is_the_only_one(store, calls, instance):
    upload(store, "uploads", {"x": "1"})
    defs = ma.to_definitions(plain("dear", ["uploads"], calls, rebuild="explicit"))
    assert launch(defs, instance).success
    assert calls.take() == []
    assert launch(defs, instance, targets=["dear"]).success
    assert calls.take() == ["dear"]


def test_a_protected_set_is_never_built_but_can_be_written(built, store, folder, calls):
    defs = chain(folder, calls, version=2, rebuild="protected")
    with pytest.raises(ma.DefinitionError, match="'b' is protected"):
        ma.build(defs, "b")
    upload(store, "b", {"by hand": "1"})
    assert list(ma.build(defs, "c", strategy="forced")) == ["c"]


def test_another_projects_set_is_read_and_never_built(store, calls):
    upload(store, "theirs", {"x": "1"})
    ours = plain("ours", ["theirs"], calls)
    assert list(ma.build(ours, strategy="forced")) == ["ours"]
    with pytest.raises(ma.DefinitionError, match="project that owns it"):
        ma.build([ours], "theirs")


def test_downstream_goes_on_beyond_an_explicit_set(built, folder, calls):
    defs = chain(folder, calls, rebuild="explicit")
    assert list(ma.build(defs, "raw", downstream=True, strategy="non-recursive")) == ["a", "c"]


def test_missing_builds_an_upstream_set_that_is_empty(built, store, folder, calls):
    upload(store, "a", mode="replace")
    assert list(ma.build(chain(folder, calls), "c", strategy="missing")) == ["a", "c"]


def test_forced_snapshots_an_incremental_set_only_when_it_is_named(store, calls):
    upload(store, "inbox", {"old": "1"})
    archive = copier("archive", "inbox", calls)
    report = plain("report", [archive], calls)
    ma.build(report)
    upload(store, "inbox", {"new": "2"}, delete=["old"])
    ma.build(report, strategy="forced")
    assert contents(store, "archive") == {"old": "1", "new": "2"}
    ma.build(archive, strategy="forced")
    assert contents(store, "archive") == {"new": "2"}


def test_forced_keeps_the_guard_against_mass_deletion(built, store, folder, calls):
    folder.delete("x")
    with pytest.raises(ma.SourceError):
        ma.build(chain(folder, calls), strategy="forced")
    assert contents(store, "raw") == {"x": "1"}
    ma.build(chain(folder, calls), confirm_delete=["/raw"])
    assert contents(store, "raw") == {}


def test_a_plan_says_why_and_writes_nothing(built, store, folder, calls):
    folder.write({"y": "2", "z": "3"})
    before = files_under(store.url)
    steps = ma.plan(chain(folder, calls), "a").dataframe()
    assert steps["set", "runs", "mode", "waiting"].rows()[:3] == [
        ("raw", True, "incremental", 2),
        ("a", True, "snapshot", 0),
        ("b", False, None, 0),
    ]
    assert steps["reason"][1] == "input 'raw' will be built"
    assert files_under(store.url) == before


def test_a_failure_stops_only_what_depends_on_it(store, calls):
    upload(store, "in", {"x": "1"})
    nodes = [plain("bad", ["in"], calls), plain("after", ["bad"], calls), plain("beside", ["in"], calls)]
    Path("bad.broken").touch()
    with pytest.raises(ma.BuildError, match="bad is broken"):
        ma.build(nodes)
    assert calls.take() == ["bad", "beside"]


def test_mistakes_in_the_graph_show_at_definition_time(calls):
    with pytest.raises(ma.DefinitionError, match="depend on each other"):
        ma.to_definitions(plain("a", ["b"], calls), plain("b", ["a"], calls))
    with pytest.raises(ma.DefinitionError, match="both produce 'a'"):
        ma.to_definitions(plain("a", ["x"], calls), plain("a", ["y"], calls))
    with pytest.raises(ma.DefinitionError, match="Did you mean 'thumbs'"):
        ma.to_definitions(plain("thumbs", ["x"], calls), ma.schedule("@daily", "tumbs"))


@st.composite
def graphs(draw):
    """Each set's inputs and `rebuild`, in build order, below two sets that are uploaded."""
    graph = {}
    for number in range(draw(st.integers(2, 6))):
        inputs = draw(st.lists(st.sampled_from(["u0", "u1", *graph]), min_size=1, max_size=3, unique=True))
        graph[f"n{number}"] = inputs, draw(st.sampled_from(["normal"] * 4 + ["explicit", "protected"]))
    return graph


@settings(max_examples=25)
@given(graphs(), st.data())
def test_a_build_runs_its_plan_and_a_smart_one_leaves_nothing_behind(graph, data):
    with tempfile.TemporaryDirectory() as scratch:
        store, calls, versions = ma.Store(f"{scratch}/store"), Calls(f"{scratch}/calls"), dict.fromkeys(graph, 1)
        for name in ("u0", "u1", *(name for name in graph if graph[name][1] != "normal")):
            upload(store, name, {"x": "0"})
        stale = set(graph)  # the model: what has not run since its code or an input changed

        def changed(name):
            stale.update(reader for reader in graph if name in graph[reader][0])

        def unshielded(name):
            parents = (each for each in graph[name][0] if each in graph and graph[each][1] == "normal")
            return {name}.union(*map(unshielded, parents))

        for turn in range(4):
            for name in data.draw(st.sets(st.sampled_from(["u0", "u1", *graph]), max_size=2)):
                if name in graph:
                    versions[name] += 1
                    stale.add(name)
                else:
                    upload(store, name, {f"turn {turn}": "1"})
                    changed(name)
            nodes = [plain(n, graph[n][0], calls, version=versions[n], rebuild=graph[n][1]) for n in graph]
            named = data.draw(st.lists(st.sampled_from(list(graph)), max_size=1)) if turn else []
            named = [name for name in named if graph[name][1] != "protected"]
            strategy = data.draw(st.sampled_from(["smart", "smart", "forced", "missing", "non-recursive"]))
            how = {"strategy": strategy if turn else "smart", "downstream": data.draw(st.booleans()), "store": store}
            planned = ma.plan(nodes, *named, **how).will_run
            ma.build(nodes, *named, **how)
            ran = calls.peek()
            assert calls.take() == sorted(planned)
            assert all(graph[name][1] == "normal" or (name in named and not how["downstream"]) for name in ran)
            for name in ran:
                assert name in stale or how["strategy"] != "smart"
                stale.discard(name)
                changed(name)
            if how["strategy"] == "smart" and not how["downstream"]:
                targets = named or [name for name in graph if graph[name][1] == "normal"]
                assert not stale & set().union(*map(unshielded, targets))
