import media_assets as ma
from media_assets_tests.support import files_under, upload
from media_assets_tests.transforms.probe import held, named


def test_a_branch_reads_main_starts_with_a_snapshot_and_moves_nothing_on_main(any_store, probe):
    node, dev = probe.node(), any_store.on_branch("dev")
    upload(any_store, "src", named("a1"))
    ma.build(node)
    upload(any_store, "src", named("b1"))
    (call,) = probe.build(node, branch="dev")
    assert (call.ctx.branch, call.ctx.is_incremental, call.read) == ("dev", False, ["a1", "b1"])
    upload(any_store, "src", named("c1"))
    upload(dev, "src", named("d1"))
    upload(any_store, "src", named("e1"))
    assert probe.reads(node, branch="dev") == [["c1", "d1"]]
    assert (held(any_store), held(dev)) == (["a1"], ["a1", "b1", "c1", "d1"])
    assert probe.reads(node) == [["b1", "c1", "e1"]]


def test_outputs_start_empty_on_a_branch_even_under_modify(any_store, probe, monkeypatch):
    probe.then = lambda ctx, src, out: out.set_write_mode("modify")
    upload(any_store, "src", named("a1"))
    ma.build(probe.node())
    upload(any_store, "src", named("b1"), delete="a")
    monkeypatch.setenv("MEDIA_ASSETS_BRANCH", "dev")
    ma.build(probe.node())
    assert (held(any_store), held(any_store.on_branch("dev"))) == (["a1"], ["b1"])


def test_a_fork_goes_on_from_where_main_stood_and_never_falls_back(any_store, probe):
    node = probe.node()
    upload(any_store, "src", named("a1"))
    ma.build(node)
    upload(any_store, "src", named("b1"))
    fork = any_store.fork("fork")
    upload(any_store, "src", named("c1"))
    (call,) = probe.build(node, branch="fork")
    assert (call.ctx.is_incremental, call.read) == (True, ["b1"])
    assert (held(any_store), held(fork)) == (["a1"], ["a1", "b1"])
    assert probe.reads(node) == [["b1", "c1"]]


def test_copying_items_on_a_branch_stores_no_bytes(store, probe, tmp_path):
    upload(store, "src", {"a": "these very bytes"})
    ma.build(probe.node(), branch="dev")
    assert held(store.on_branch("dev")) == ["these very bytes"]
    assert sum(data.count(b"these very bytes") for data in files_under(tmp_path / "store").values()) == 1


def test_what_writes_outside_the_store_runs_on_main_only_unless_it_names_the_branch(any_store, calls):
    def send(ctx, src):
        calls.note(ctx.writes_to)

    upload(any_store, "src", named("a1"))
    for place in (None, "index", "index-{branch}"):
        node = ma.incremental()(ma.transform(src=ma.MediaSetInput("src"), writes_to=place)(send))
        ma.build(node, branch="dev")
        ma.build(node)
    assert calls.peek() == [None, "index", "index-dev", "index-main"]
