"""What workers on a cluster are given, and what they refuse."""

import contextlib
import importlib
import os
import shutil
import subprocess
import sys
import uuid

import dagster as dg
import pytest

import media_assets as ma
from media_assets.compute.ray.setup import ActorSetup
from media_assets.store.objects.storage import Storage
from media_assets.versioning.code import Fingerprint
from media_assets_tests.orchestration.test_resources import api
from media_assets_tests.support import REPOSITORY, contents, files_under, free_port, upload, wait_until
from media_assets_tests.versioning.project import Project

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("cluster")]

TEXTS = {f"{number:02}": str(number) for number in range(8)}
ONLY_A_NEW_NODE = {"cpus": 3}


@pytest.fixture(autouse=True)
def _texts(s3_store):
    upload(s3_store, "texts", TEXTS)


@pytest.fixture
def add_a_node_later(cluster, meanwhile, caplog):
    """Like an autoscaler, once the build has said that it waits."""

    def later(first):
        wait_until(lambda: "waits for a worker with cpus=3 and gpus=0: no node has them" in caplog.text)
        first()
        cluster.add(num_cpus=3)

    return lambda first: meanwhile(lambda: later(first))


def test_no_items_bytes_pass_through_the_step(s3_store, monkeypatch):
    upload(s3_store, "texts", {"large": "x" * (2 << 20)})
    touched = set()

    def noting(method):
        return lambda storage, location, *rest: touched.add(location.split("/")[0]) or method(storage, location, *rest)

    with monkeypatch.context() as patch:
        for name in ("read", "write", "write_stream"):
            patch.setattr(Storage, name, noting(getattr(Storage, name)))
        ma.build(ma.map_media("texts", name="out")(lambda item: item.read() + b"!"))
    assert "log" in touched and not touched & {"packs", "blobs"}
    assert contents(s3_store, "out") == {path: text + "!" for path, text in contents(s3_store, "texts").items()}


@pytest.mark.parametrize(("gpus", "models"), [(1, 1), (0.5, 2)])
def test_there_are_as_many_models_as_the_gpus_hold(s3_store, calls, gpus, models):
    def load():
        calls.note(os.environ["CUDA_VISIBLE_DEVICES"])
        wait_until(lambda: len(calls.peek()) >= models)

    stages = {"preprocess": lambda item: {"n": int(item.read())}, "batchprocess": lambda batch, model: batch}
    ma.build(ma.map_batches("out", "texts", setup=load, batch_size=1, cpus=0.25, gpus=gpus, **stages))
    assert calls.take() == ["0"] * models
    assert s3_store.table("out").dataframe()["n"].to_list() == list(range(8))


def test_a_request_that_no_node_can_meet_fails_after_the_wait(monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_RAY_WAIT", "1")
    with pytest.raises(ma.BuildError, match="out: no node of the Ray cluster has cpus=1 and gpus=2"):
        ma.build(ma.map_rows("texts", name="out", gpus=2)(lambda item: None))


def test_a_node_without_the_project_runs_its_modules(s3_store, tmp_path, monkeypatch, add_a_node_later):
    (package := tmp_path / "project" / "travels" / "deep").mkdir(parents=True)
    (package / "__init__.py").write_text("from .sums import invert\n")
    (package / "sums.py").write_text("def invert(n):\n    return 1 / n\n")
    monkeypatch.syspath_prepend(tmp_path / "project")
    helper = importlib.import_module("travels.deep")

    @ma.map_rows("texts", **ONLY_A_NEW_NODE)
    def out(item):
        return {"inverse": helper.invert(int(item.read()))}

    add_a_node_later(lambda: shutil.rmtree(tmp_path / "project"))
    ma.build(out)
    assert s3_store.table("out").dataframe()["inverse"].to_list() == [1 / n for n in range(1, 8)]
    assert "return 1 / n" in s3_store.table("out").failures()["traceback"].item()


def test_a_node_with_another_copy_of_a_dependency_is_refused(tmp_path, add_a_node_later):
    (weights := tmp_path / "weights").write_text("one")
    add_a_node_later(lambda: weights.write_text("two"))
    with pytest.raises(ma.BuildError, match="weights, in depends_on, differs on a node"):
        ma.build(ma.map_rows("texts", name="out", depends_on=[pytest, weights], **ONLY_A_NEW_NODE)(lambda item: None))


def test_a_node_with_another_release_is_refused(cluster, tmp_path):
    copy = shutil.copytree(REPOSITORY / "media_assets", tmp_path / "release" / "media_assets")
    with open(copy / "media" / "images.py", "a") as file:
        file.write("SHARPER = True\n")
    cluster.add(num_cpus=3, env_vars={"PYTHONPATH": str(copy.parent)})
    with pytest.raises(ma.BuildError, match="has other media_assets code"):
        ma.build(ma.map_rows("texts", name="out", **ONLY_A_NEW_NODE)(lambda item: None))


def test_a_node_that_cannot_reach_the_store_is_refused(s3_store, monkeypatch):
    of, closed = ActorSetup.of, {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "AWS_MAX_ATTEMPTS": "1"}
    monkeypatch.setattr(ActorSetup, "of", lambda work: of(work)._replace(variables=of(work).variables | closed))
    with pytest.raises(ma.StoreError, match="a node of the Ray cluster finds an error"):
        ma.build(ma.map_media("texts", name="out", workers=1)(lambda item: b"unreachable"), store=s3_store)


def test_a_local_file_is_refused_even_if_the_function_swallows_the_error(s3_store, folder):
    @ma.map_media(ma.folder_source("files", folder, copy=False, settle=0))
    def out(item):
        with contextlib.suppress(Exception):
            return item.read()

    folder.write({"a": "a"})
    with pytest.raises(ma.StoreError, match=r"out: 'a' refers to the local file .* copy=True"):
        ma.build(out)
    assert not s3_store.media_set("out").exists()


def test_only_named_variables_are_sent_and_none_is_logged(cluster, s3_store, monkeypatch, capfd):
    secrets = {name: uuid.uuid4().hex for name in ("AWS_SECRET_ACCESS_KEY", "API_KEY", "UNRELATED")}
    for name, value in (secrets | {"MEDIA_ASSETS_RAY_ENV": "API_KEY"}).items():
        monkeypatch.setenv(name, value)
    names = [*secrets, "MEDIA_ASSETS_RAY_ADDRESS"]

    @ma.map_rows("texts", workers=1)
    def out(item):
        print("a line of the user's")
        return {name: dict(os.environ).get(name) for name in names}  # what it asked for by name would be sent

    ma.build(out)
    seen = s3_store.table("out").dataframe().drop("path").row(0, named=True)
    assert {name: value for name, value in seen.items() if value} == {name: secrets[name] for name in names[:2]}
    logs = b"".join(files_under(cluster.folder).values()).decode(errors="replace") + "".join(capfd.readouterr())
    assert "a line of the user's" in logs and not any(value in logs for value in secrets.values())


BUILD = """
import sys
import media_assets as ma

ma.build(ma.map_media("texts", name="out", rate="100/s")(lambda item: item.read()))
print("ray" in sys.modules)
"""
KEEPS_ITS_HANDLER = """
import signal
import polars as pl
import media_assets as ma

signal.signal(signal.SIGTERM, mine := lambda *_: None)
ma.process_dataframe(pl.DataFrame({"n": [1]}), lambda row, *_: row)
assert signal.getsignal(signal.SIGTERM) is mine
"""


def test_a_direct_address_works_from_a_node_and_a_build_with_nothing_to_do_needs_no_ray(cluster, s3_store):
    def imports_ray(script):
        environment = os.environ | {"MEDIA_ASSETS_RAY_ADDRESS": cluster.direct_address}
        lines = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).splitlines()
        (answer,) = {"True", "False"}.intersection(lines)  # Ray may print there too
        return answer

    assert imports_ray(KEEPS_ITS_HANDLER + BUILD) == "True" and contents(s3_store, "out") == TEXTS
    assert imports_ray(BUILD) == "False"


def test_a_cluster_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_RAY_ADDRESS", address := f"ray://127.0.0.1:{free_port()}")
    with pytest.raises(ma.BuildError, match=f"out: the Ray cluster at {address} cannot be used"):
        ma.build(ma.map_rows("texts", name="out")(lambda item: None))


def test_what_the_code_reads_travels_and_a_nodes_own_copy_is_not_used(s3_store, monkeypatch, add_a_node_later):
    source = """
        KEY, GREETING = os.environ["MY_API_KEY"], Path("greeting.txt").read_text()
        P = regex.compile(os.environ["PATTERN"])
        def value(t):
            os.system("printf hi > greeting.txt")  # the step shares this disk, and must find its own file again
            return KEY, GREETING, P.pattern
    """
    (project := Project(s3_store, monkeypatch)).define(source, "cpus=3")
    project.write({"$MY_API_KEY": "key", "$PATTERN": "a+", "greeting.txt": "hi"})
    add_a_node_later(lambda: project.write({"pipeline.py": "stale", "greeting.txt": "stale"}))
    project.build()
    project.forget()
    assert set(project.values().values()) == {"('key', 'hi', 'a+')"}


def test_a_large_file_that_differs_on_a_node_is_refused(s3_store, monkeypatch):
    (project := Project(s3_store, monkeypatch)).define("def value(t): return len(open('m.bin').read())")
    project.write({"m.bin": bytes(2 << 20)})
    monkeypatch.setattr(Fingerprint, "today", lambda *_: "another")  # the nodes share this machine's disk
    with pytest.raises(ma.BuildError, match=r"out: m\.bin differs on a node"):
        project.build()
    project.forget()
    assert not s3_store.table("out").exists()


def test_a_resource_is_set_up_and_torn_down_in_each_worker_with_the_builders_variables(s3_store, calls, monkeypatch):
    monkeypatch.setenv("MODEL", "large")
    monkeypatch.setenv("ACME", "key")
    node = ma.map_media("texts", name="captions")(lambda item, api: api.caption(item.read()))
    ma.build(node, resources=api(calls, model=dg.EnvVar("MODEL"), api_key=dg.EnvVar("ACME")))
    assert contents(s3_store, "captions") == {path: f"large {text}" for path, text in TEXTS.items()}
    events = [each.split() for each in calls.peek()]
    assert [each[2] for each in events if each[0] == "call"] == ["key"] * len(TEXTS)
    for worker in {each[1] for each in events}:
        assert [each[0] for each in events if each[1] == worker and each[0] != "call"] == ["up", "down"]
