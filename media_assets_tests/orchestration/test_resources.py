"""A transform's parameter gets the resource that it names."""

import os
import sqlite3

import dagster as dg
import pytest

import media_assets as ma
from media_assets_tests.support import Calls, contents, files_under, upload


class Glossary(dg.ConfigurableResource):
    ending: str = ""


class Api(dg.ConfigurableResource):
    log: str
    model: str = "small"
    api_key: str = ""
    glossary: Glossary

    def setup_for_execution(self, context):
        Calls(self.log).note(f"up {os.getpid()}")

    def teardown_after_execution(self, context):
        Calls(self.log).note(f"down {os.getpid()}")

    def caption(self, data):
        Calls(self.log).note(f"call {os.getpid()} {self.api_key}")
        return f"{self.model} {data.decode()}{self.glossary.ending}"


class Fake:
    def __init__(self):
        self.calls = 0

    def caption(self, data):
        self.calls += 1
        return "fake"


def api(calls, ending="", **settings):
    return {"api": Api(log=calls.file, glossary=Glossary(ending=ending), **settings)}


def captions():
    return ma.map_media("texts", name="captions", workers=1)(lambda item, api: api.caption(item.read()))


def whole():
    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput("texts", batch_limit=1), out=ma.MediaSetOutput("captions"))
    def caption(src, out, api):
        for path in src.dataframe()["path"]:
            out.put_media_item(api.caption(src.get_media_item_by_path(path).read()).encode(), path)

    return caption


@pytest.fixture(autouse=True)
def _texts(store):
    upload(store, "texts", {"a.txt": "a", "b.txt": "b"})


@pytest.mark.parametrize("node", [captions, whole])
def test_a_resource_is_set_up_once_where_the_function_runs(store, calls, node):
    ma.build(ma.to_definitions(node(), resources=api(calls)))
    assert contents(store, "captions") == {"a.txt": "small a", "b.txt": "small b"}
    events = [each.split() for each in calls.peek()]
    assert [each[0] for each in events] == ["up", "call", "call", "down"]
    assert len({each[1] for each in events}) == 1
    assert (events[0][1] == str(os.getpid())) == (node is whole)


def test_settings_count_toward_the_version_and_secrets_do_not(store, calls, monkeypatch):
    monkeypatch.setenv("MODEL", "small")
    monkeypatch.setenv("ACME", "first-key")
    node, settings = captions(), {"model": dg.EnvVar("MODEL"), "api_key": dg.EnvVar("ACME")}
    ma.build(node, resources=api(calls, **settings))
    assert sum(each.endswith("first-key") for each in calls.take()) == 2
    assert not any(b"first-key" in data for data in files_under("store").values())
    monkeypatch.setenv("ACME", "second-key")
    for key in (dg.EnvVar("ACME"), "a literal"):
        assert ma.plan(node, resources=api(calls, **settings | {"api_key": key})).will_run == []
    assert "captions: api changed" in repr(ma.plan(node, resources=api(calls, "!", **settings)))
    monkeypatch.setenv("MODEL", "large")
    assert "captions: $MODEL changed" in repr(ma.plan(node, resources=api(calls, **settings)))


def test_a_run_uses_the_settings_of_its_launchpad(store, calls, instance):
    job = ma.to_definitions(whole(), resources=api(calls)).resolve_job_def("build_all")
    job.execute_in_process({"resources": {"api": {"config": {"log": calls.file, "model": "large"}}}}, instance=instance)
    assert contents(store, "captions") == {"a.txt": "large a", "b.txt": "large b"}


def test_each_stage_of_a_model_gets_the_resources_that_it_names(store, calls):
    @dg.resource(config_schema={"times": int}, required_resource_keys={"offset"})
    def scale(context):
        calls.note("up")
        yield context.resource_config["times"] + context.resources.offset
        calls.note("down")

    def defs(times):
        node = ma.map_batches(
            "sizes",
            "texts",
            preprocess=lambda item: {"n": item.size},
            setup=lambda scale: scale,
            batchprocess=lambda batch, state: {"n": batch["n"] * state},
            postprocess=lambda row, offset: {"n": int(row["n"]) + offset},
            workers=1,
        )
        return ma.to_definitions(node, resources={"scale": scale.configured({"times": times}), "offset": 1})

    ma.build(defs(9))
    assert store.table("sizes").dataframe()["n"].to_list() == [11, 11]
    assert calls.peek() == ["up", "down"]
    assert (ma.plan(defs(9)).will_run, ma.plan(defs(2)).will_run) == ([], ["sizes"])


def test_previews_and_tests_pass_their_own(store, calls):
    defs, fake = ma.to_definitions(captions(), resources=api(calls)), Fake()
    previewed = ma.preview(defs, "captions", resources={"api": fake})
    assert previewed.output.get_media_item_by_path("a.txt").read() == b"fake"
    assert calls.take() == []

    @ma.transform(out=ma.MediaSetOutput("one"))
    def one(out, api):
        out.put_media_item(api.caption(b"").encode(), "one")

    for _ in range(2):
        ma.build(one, resources={"api": fake})
    assert fake.calls == 1


def test_a_resource_that_is_missing_or_has_no_version_is_refused():
    with pytest.raises(ma.DefinitionError, match=r"captions: parameter 'api' matches no .* Did you mean 'apii'"):
        ma.to_definitions(captions(), resources={"apii": Fake()})
    with pytest.raises(ma.DefinitionError, match="no telling when the resource 'api' changes"):
        ma.to_definitions(captions(), resources={"api": sqlite3.connect(":memory:")})
