import json
import subprocess

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.sources import running
from media_assets_tests.store.helpers import MIB, holds, noise, objects, run, stored_bytes
from media_assets_tests.support import contents, upload
from media_assets_tests.training.helpers import s3_is_long


def shout(item):
    assert item.read() != b"bad"
    return item.read().upper()


def collect(store):
    store.gc(keep_days=0, grace_hours=0)
    assert store.verify()


@s3_is_long
def test_a_tag_outlasts_changes_drops_and_collection_until_it_is_deleted(any_store):
    store, loud = any_store, ma.map_media("s", name="loud", workers=1)(shout)
    upload(store, "s", {"a": "early", "b": "bad", "c": "same"})
    run(loud)
    store.tag("v1")
    upload(store, "s", {"a": "second"}, delete=["a", "b"])
    store.drop("loud")
    upload(store, "later", {"x": "x"})
    collect(store)

    tagged = ma.Store(tag="v1")
    assert {name: contents(tagged, name) for name in tagged.sets()} == {
        "loud": {"a": "EARLY", "c": "SAME"},
        "s": {"a": "early", "b": "bad", "c": "same"},
    }
    assert tagged.media_set("loud").refresh().failures()["path"].to_list() == ["b"]
    with pytest.raises(ma.NotFoundError, match="no set 'later' at tag 'v1'"):
        len(tagged.media_set("later"))

    store.delete_tag("v1")
    collect(store)
    assert not holds(store, b"early") and not holds(store, b"EARLY") and not objects(store, "tags")
    with pytest.raises(ma.NotFoundError, match="no tag 'v1'"):
        tagged.sets()


def test_a_tag_cannot_be_written_or_moved(store, calls):
    @ma.transform(src=ma.MediaSetInput("s"), out=ma.MediaSetOutput("out"))
    def step(src, out):
        calls.note("called")

    upload(store, "s", {"a": "a"})
    tagged, before = store.tag("v1"), objects(store)
    for attempt in (
        lambda: upload(tagged, "s", {"b": "b"}),
        lambda: tagged.media_set("s").restore(1),
        lambda: tagged.drop("s"),
        lambda: ma.build(step, store=tagged),
    ):
        with pytest.raises(ma.MediaAssetsError, match="'v1' cannot be written"):
            attempt()
    for name, message in ("v1", "never moves"), ("main", "is a branch"), ("", "not a valid tag name"):
        with pytest.raises(ma.InvalidInputError, match=message):
            store.tag(name)
    for attempt in lambda: ma.Store(tag="v2"), lambda: store.delete_tag("v2"):
        with pytest.raises(ma.NotFoundError, match="no tag 'v2'"):
            attempt()
    with pytest.raises(ma.InvalidInputError, match="Give one of them"):
        ma.Store(branch="main", tag="v1")
    assert (objects(store), calls.take()) == (before, [])


def test_a_tag_on_a_branch_keeps_what_that_read_from_main(store, monkeypatch):
    upload(store, "s", {"a": "a", "b": "bad"})
    run(ma.map_media("s", name="loud", workers=1)(shout))
    upload(trial := store.on_branch("trial"), "own", {"x": "x"})
    trial.tag("v1")
    store.delete_branch("trial")
    store.drop("loud")
    collect(store)
    monkeypatch.setenv("MEDIA_ASSETS_BRANCH", "other")
    tagged = ma.Store(tag="v1")
    assert (list(tagged.sets()), tagged.media_set("loud").failures().height) == (["loud", "own", "s"], 1)


def test_a_tag_stores_referenced_files_once_and_a_fork_of_it_keeps_them(store, folder):
    files = {"a": b"early", "big": noise(2 * MIB), "twin": b"early", "empty": b""}
    source = ma.folder_source("s", folder, copy=False)
    folder.write(files)
    run(source)
    folder.write(more := {"later": b"later"})
    run(source)
    loose = store.tag("loose", copy=False)
    assert stored_bytes(store) == 0
    store.tag("v1")
    size = stored_bytes(store)
    store.tag("v2")
    assert size == stored_bytes(store) < 2 * MIB + 200

    folder.write(dict.fromkeys(files | more, b"other"))
    with pytest.raises(ma.TransientError, match="'a'"):
        loose.media_set("s").get_media_item_by_path("a").read()
    store.gc(grace_hours=0)
    assert {item.path: item.read() for item in ma.Store(tag="v1").media_set("s").items()} == files | more
    assert ma.Store(tag="v1").media_set("s").diff(store.media_set("s")).is_empty()
    upload(fork := store.at_tag("v1").fork("again"), "s", delete=["later"])
    store.delete_tag("v1")
    store.delete_tag("v2")
    store.gc(grace_hours=0)
    running.run(ma.map_media("s", name="loud", workers=1)(shout), fork)
    assert {item.path: item.read() for item in fork.media_set("s").items()} == files
    assert fork.media_set("loud").get_media_item_by_path("a").read() == b"EARLY"


def test_there_is_no_tag_if_a_referenced_file_has_changed(store, folder):
    folder.write({"a": "early"})
    run(ma.folder_source("s", folder, copy=False))
    folder.write({"a": "other"})
    with pytest.raises(ma.TransientError, match=r"'a'.*Build its source again"):
        store.tag("v1")
    assert store.tags() == {}


@pytest.mark.long
def test_a_large_copy_must_be_asked_for(store, folder, cli):
    with open(folder.root / "film", "wb") as file:
        file.truncate(1100 * MIB)
    run(ma.folder_source("s", folder, copy=False))
    assert "would copy 1.1 GiB" in cli("tag", "v1", code=1).err
    cli("tag", "v1", "--no-copy")
    assert (list(store.tags()), stored_bytes(store)) == (["v1"], 0)


def test_a_collection_while_a_tag_is_made_takes_nothing_from_it(store, folder, monkeypatch):
    folder.write({"a": "early"})
    run(ma.folder_source("s", folder, copy=False))
    upload(store, "t", {"x": "old"})
    rivals = [lambda: (upload(ma.Store(), "t", {"x": "new"}, mode="replace"), collect(ma.Store()))]
    real_run = subprocess.run

    def meanwhile(*arguments, **options):  # git is asked once the bytes are copied, just before the commit
        while rivals:
            rivals.pop()()
        return real_run(*arguments, **options)

    monkeypatch.setattr(subprocess, "run", meanwhile)
    tagged = store.tag("v1")
    folder.delete("a")
    assert (contents(tagged, "s"), contents(tagged, "t")) == ({"a": "early"}, {"x": "new"})
    assert store.verify()


def test_a_purge_erases_from_tags_and_names_them(store, folder, cli):
    source, loud = ma.folder_source("s", folder, copy=False), ma.map_media("s", name="loud", workers=1)(shout)
    folder.write({"b": "public"})
    run(source, loud)
    store.tag("before")
    folder.write({"a": "secret"})
    run(source, loud)
    store.tag("during")
    folder.delete("a")
    run(source, loud)
    collect(store)
    assert store.purge("s", "a", dry_run=True).tags == ["during"]
    assert "during" in cli("purge", "s", "a", "--yes").out
    assert not holds(store, b"secret") and not holds(store, b"SECRET")
    for tagged in map(store.at_tag, store.tags()):
        assert (contents(tagged, "s"), contents(tagged, "loud")) == ({"b": "public"}, {"b": "PUBLIC"})
    assert store.verify()


def test_a_tag_records_the_code_and_the_commit(store, tmp_path, cli):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    upload(store, "s", {"a": "a"})
    run(ma.map_media("s", name="loud", workers=1, version="1")(shout))
    git("init")
    cli("tag", "uncommitted")
    (tmp_path / "code.py").write_text("")
    git("add", "code.py")
    git("commit", "-m", "Start")
    cli("tag", "clean")
    (tmp_path / "code.py").write_text("edited")
    run(ma.map_media("s", name="loud", workers=1, version="2")(shout))
    cli("tag", "edited")
    listed, commit = json.loads(cli("tag", "--json").out), git("rev-parse", "HEAD")
    assert [tag["git_commit"] for tag in listed] == [None, commit, f"{commit}-dirty"]
    assert listed[0]["code_versions"] == listed[1]["code_versions"] != listed[2]["code_versions"]
    assert list(listed[0]["code_versions"]) == ["loud"]
    cli("tag", "clean", "--delete")
    assert "clean" not in cli("tag").out


def test_an_export_goes_back_to_a_tag_and_forward_again(store, cli, folder):
    def exported(*options):
        cli("export", "s", folder.root, *options)
        return {file.name: file.read_text() for file in folder.root.glob("[!.]*")}

    upload(store, "s", then := {"a": "early", "b": "b"})
    store.tag("v1")
    upload(store, "s", now := {"a": "later", "c": "c"}, delete=["b"])
    assert [exported(), exported("--tag", "v1"), exported()] == [now, then, now]
    store.drop("s")
    assert exported("--tag", "v1") == then


def test_commands_read_a_tag(store, cli):
    upload(store, "s", {"a": "early", "b": "bad"})
    run(loud := ma.map_media("s", name="loud", workers=1)(shout))
    cli("tag", "v1")
    upload(store, "s", {"a": "second"}, delete=["b"])
    run(loud)

    def shown(*arguments):
        return pl.DataFrame(json.loads(cli(*arguments, "--json").out))

    at = ("--tag", "v1")
    assert cli("cat", "s", "a", *at).out == "early"
    assert shown("ls", "s", *at)["path"].to_list() == ["a", "b"]
    assert shown("log", "s", *at).height == shown("failures", *at).height == 1
    assert shown("status", *at)["total"].to_list() == [1, 2]
    assert shown("diff", "s", "--against", "v1").rows() == [("a", "changed"), ("b", "removed")]
    assert shown("diff", "s", "--against", "main", *at).rows() == [("a", "changed"), ("b", "added")]
    assert shown("compare", "v1")["removed"].to_list() == shown("compare", *at)["added"].to_list() == [0, 1]
    cli("gallery", "s", *at)
    assert "Did you mean 'v1'?" in cli("ls", "s", "--tag", "v11", code=1).err
