import json
from functools import partial

import polars as pl
import pytest
from typer.testing import CliRunner

import media_assets as ma
from media_assets.cli.main import app
from media_assets.store.rows.listing import Listing
from media_assets_tests.store.helpers import holds, objects, run
from media_assets_tests.support import command, contents, upload


@pytest.mark.parametrize("any_store", ["local", pytest.param("s3", marks=pytest.mark.long)], indirect=True)
def test_a_purge_leaves_no_trace_and_the_rest_of_history(any_store, calls):
    @ma.map_media("s")
    def pages(item):
        calls.note("pages")
        yield ma.File(item.read().upper(), name="1.txt")

    @ma.map_rows(pages)
    def text(item):
        calls.note("text")
        return {"text": item.read().decode()}

    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput("s"), out=ma.MediaSetOutput("copies"))
    def copy(src, out):
        for number, rid in enumerate(src.dataframe()["media_item_rid"]):
            out.fast_copy_media_item(src, rid, f"{number}")

    upload(any_store, "s", {"public": "first", "secret-name": "secret one"})
    run(pages, text, copy)
    any_store.fork("fork")
    upload(any_store, "s", {"secret-name": "secret two", "public": "second"})
    run(pages, text)
    calls.take()
    before = objects(any_store)
    foreseen = any_store.purge("s", "secret-name", dry_run=True)
    assert objects(any_store) == before
    assert holds(any_store, b"secret") and holds(any_store, b"SECRET")
    assert any_store.purge("s", "secret-name") == foreseen
    derived = ["secret-name/1.txt"]
    assert foreseen.paths == {"copies": ["1"], "pages": derived, "s": ["secret-name"], "text": derived}
    assert foreseen.untraced == ["copies"]
    assert not holds(any_store, b"secret") and not holds(any_store, b"SECRET")
    assert any_store.verify()
    photos = ma.Store().media_set("s")
    assert photos.history()["total"].to_list() == [1, 1, 1]
    assert photos.at(1).get_media_item_by_path("public").read() == b"first"
    assert contents(ma.Store(branch="fork"), "pages") == {"public/1.txt": "FIRST"}
    run(pages, text, copy)
    assert (calls.take(), any_store.table("text").dataframe().rows()) == ([], [("public/1.txt", "SECOND")])
    assert contents(any_store, "copies") == {"0": "second"}
    any_store.gc()
    assert ma.Store().media_set("s").at(1).get_media_item_by_path("public").read() == b"first"


def test_other_items_with_the_same_bytes_are_named_and_kept(store):
    upload(store, "s", {"a": "same", "b": "same"})
    assert store.purge("s", "a").copies == [("s", "b")]
    assert contents(ma.Store(), "s") == {"b": "same"}
    with pytest.raises(ma.NotFoundError, match="No kept version"):
        store.purge("s", "a")


def test_the_command_erases_only_when_confirmed(store):
    upload(store, "s", {"a": "1"})
    assert CliRunner().invoke(app, ["purge", "s", "a"], input="n\n").exit_code == 1
    assert contents(store, "s") == {"a": "1"}
    command("media-assets", "purge", "s", "a", "--yes")
    assert contents(store, "s") == {}


def test_a_purge_reaches_kept_results_and_the_next_build_reaches_exports(store, folder, tmp_path):
    originals = ma.folder_source("originals", folder, settle=0)

    @ma.map_rows(originals)
    def text(item):
        return {"text": item.read().decode().upper()}

    site = ma.folder_export("site", originals, tmp_path / "site")
    folder.write({"a.txt": "secret", "b.txt": "public"})
    run(originals, text, site)
    folder.delete("a.txt")
    erasure = store.purge("originals", "a.txt")
    assert (erasure.exports, erasure.untraced, erasure.outside) == (["site"], [], [])
    assert not holds(store, b"secret") and not holds(store, b"SECRET")
    run(originals, text, site)
    assert [file.name for file in (tmp_path / "site").glob("*.txt")] == ["b.txt"]
    assert store.table("text").dataframe().rows() == [("b.txt", "PUBLIC")]


def test_what_was_made_from_a_lookup_goes_with_the_next_build_and_collection(store):
    @ma.map_rows("photos", lookups={"sidecars": "sidecars"})
    def captions(item, sidecars):
        found = sidecars.get("a.txt")
        return {"caption": found and found.read().decode().upper()}

    upload(store, "photos", {"a.jpg": "photo"})
    upload(store, "sidecars", {"a.txt": "secret"})
    run(captions)
    assert store.purge("sidecars", "a.txt").untraced == ["captions"]
    run(captions)
    store.gc(keep_days=0, grace_hours=0)
    assert not holds(store, b"secret") and not holds(store, b"SECRET")


def test_a_purge_follows_tables_that_are_made_of_tables(store, calls):
    @ma.map_rows("s")
    def text(item):
        return {"text": item.read().decode()}

    @ma.map_rows(text)
    def loud(row):
        calls.note(row["text"])
        return {"loud": row["text"].upper()}

    for version in ("secret one", "secret two"):
        upload(store, "s", {"a": version, "b": "public"})
        run(text, loud)
    calls.take()
    assert list(store.purge("s", "a").paths) == ["loud", "s", "text"]
    assert not holds(store, b"secret") and not holds(store, b"SECRET")
    store.gc(keep_days=0, grace_hours=0)
    run(text, loud)
    assert (calls.take(), store.table("loud").dataframe().rows()) == ([], [("b", "PUBLIC")])


def test_what_cannot_be_traced_is_named_and_on_request_erased_whole(store, tmp_path, calls):
    @ma.transform(src=ma.MediaSetInput("notes"), digest=ma.MediaSetOutput("digest"), words=ma.TableOutput("words"))
    def summarise(src, digest, words):
        texts = [src.get_media_item_by_path(path).read().decode() for path in src.dataframe()["path"]]
        digest.put_media_item(" ".join(texts).encode(), "all.txt")
        words.write_dataframe(pl.DataFrame({"word": texts}))

    @ma.map_rows("digest", workers=1)
    def loud(item):
        return {"text": item.read().decode().upper()}

    @ma.map_rows("photos", lookups={"notes": "notes"}, workers=1)
    def captions(item, notes):
        return {"caption": ("a" in notes and notes["a"].read().decode().title()) or None}

    @ma.map_rows("photos", workers=1)
    def unrelated(item):
        calls.note("unrelated")
        return {"size": item.size}

    @ma.incremental()
    @ma.transform(src=ma.TableInput("words"))
    def search(src):
        pass

    nodes = summarise, loud, captions, unrelated, search, ma.folder_export("site", "digest", tmp_path / "site")
    upload(store, "photos", {"a.jpg": "photo"})
    upload(store, "notes", {"a": "secret", "b": "public"})
    run(*nodes)
    store.fork("fork")
    upload(store, "notes", {"c": "later"})
    run(*nodes)
    calls.take()
    suspects = ["captions", "digest", "loud", "words"]
    foreseen = store.purge("notes", "a", dry_run=True)
    assert (foreseen.untraced, foreseen.exports, foreseen.outside) == (suspects, ["site"], ["search"])
    assert "--erase-untraced: captions, digest" in CliRunner().invoke(app, ["purge", "notes", "a", "--dry-run"]).stdout
    assert all(holds(store, text) for text in (b"secret", b"SECRET", b"Secret"))

    said = CliRunner().invoke(app, ["purge", "notes", "a", "--erase-untraced", "--yes"]).stdout
    assert "Erased, except for what site, search may hold." in said
    assert not any(holds(store, text) for text in (b"secret", b"SECRET", b"Secret"))
    assert store.verify() and len(store.table("words")) == 0 and len(store.table("unrelated")) == 1
    run(*nodes)
    assert store.table("loud").dataframe().rows() == [("all.txt", "PUBLIC LATER")]
    assert store.table("captions").dataframe().rows() == [("a.jpg", None)]
    assert ((tmp_path / "site/all.txt").read_text(), calls.take()) == ("public later", [])


@pytest.mark.parametrize("outdated", [False, True])
def test_words_that_were_keys_in_a_row_go_too(store, calls, outdated):
    @ma.map_rows("s", schema={"declared": pl.Int64}, workers=1)
    def words(item):
        calls.note(item.size)
        word = item.read().decode()
        return {word: 1, "counts": {word: 1, f"{word}-none": None}, "deep": [[{word: True}]], "never": None}

    upload(store, "s", {"a": "secret", "b": "public"})
    run(words)
    upload(store, "s", {"c": "later"})
    run(words)
    if outdated:
        upload(store, "s", {"a": "secret-too"})
        run(words)
        store.gc(keep_days=0, grace_hours=0)
    calls.take()
    assert holds(store, b"secret")
    store.purge("s", "a")
    table = ma.Store().table("words")
    assert not holds(store, b"secret") and store.verify()
    assert {"declared", "never"} < set(table.dataframe().columns)

    run(words)
    assert calls.take() == [] and not holds(store, b"secret")
    upload(fresh := ma.Store("fresh"), "s", {"b": "public", "c": "later"})
    ma.build(words, store=fresh)
    assert table.refresh().dataframe().equals(fresh.table("words").dataframe())


def test_an_untraced_table_is_emptied_of_its_column_names(store):
    @ma.transform(src=ma.MediaSetInput("s"), out=ma.TableOutput("pivot"))
    def pivot(src, out):
        out.write_dataframe(pl.DataFrame({src.get_media_item_by_path("a").read().decode(): [1]}))

    upload(store, "s", {"a": "secret"})
    run(pivot)
    store.purge("s", "a", erase_untraced=True)
    assert not holds(store, b"secret")


def test_a_key_that_other_rows_passed_on_without_a_value_goes_too(store):
    @ma.map_rows("s", workers=1)
    def words(item):
        return {"counts": {item.read().decode(): 1}}

    @ma.map_rows(words, workers=1)
    def copied(row):
        return {"copy": row["counts"]}

    upload(store, "s", {"a": "secret", "b": "public"})
    run(words, copied)
    store.purge("s", "a")
    assert not holds(store, b"secret")
    run(words, copied)
    assert store.table("copied").dataframe().rows() == [("b", {"public": 1})]


def test_a_set_that_was_once_made_of_the_purged_one_is_named(store):
    def text(item):
        return {"text": item.read().decode().upper()}

    upload(store, "old", {"a": "secret"})
    upload(store, "new", {"b": "public"})
    for source in ("old", "new"):
        run(node := ma.map_rows(source, name="text", workers=1)(text))
    assert store.purge("old", "a", erase_untraced=True).emptied == ["text"]
    assert not holds(store, b"SECRET")
    run(node)
    assert store.table("text").dataframe().rows() == [("b", "PUBLIC")]


def test_a_rival_for_an_output_path_forgets_the_purged_item_and_gets_the_path(store, calls):
    @ma.map_media("s", workers=1)
    def placed(item):
        calls.note(text := item.read().decode())
        return ma.File(text, path="place")

    upload(store, "s", {"secret-name": "one", "b": "two"})
    run(placed)
    assert "secret-name" in store.media_set("placed").failures()["error"][0]
    calls.take()
    store.purge("s", "secret-name")
    assert not holds(store, b"secret-name")
    run(placed)
    assert (contents(ma.Store(), "placed"), calls.take()) == ({"place": "two"}, [])


def by_first_word(item):
    path, text = item.read().decode().split()
    return ma.File(text, path=path)


def as_json(item):
    return json.loads(item.read())


@pytest.mark.parametrize(
    ("step", "history", "purged"),
    [
        pytest.param(ma.map_media, [{"a": "x 1"}, {"a": "y 1", "b": "x 2"}], "s", id="its old output path is taken"),
        pytest.param(ma.map_media, [{"a": "b 1", "b": "c 2"}], "s", id="its output has another input's path"),
        pytest.param(ma.map_media, [{"a": "a 1", "b": "b 2"}], "out", id="only an output is purged"),
        pytest.param(ma.map_rows, [{"a": '{"n": 0.5}', "b": '{"n": 1}'}], "s", id="it widened a column"),
        pytest.param(ma.map_rows, [{"a": '{"n": 1}', "b": '{"n": 2}'}], "out", id="only a row is purged"),
        pytest.param(
            partial(ma.map_rows, schema={"n": pl.Int64}), [{"a": '{"n": 1}', "b": "{}"}], "s", id="it filled a column"
        ),
    ],
)
def test_the_next_build_mends_what_a_purge_did_to_other_items(store, step, history, purged):
    node = step("s", name="out", workers=1)(by_first_word if step is ma.map_media else as_json)

    def built(store):
        if step is ma.map_media:
            return contents(store, "out")
        return store.table("out").dataframe().schema, store.table("out").dataframe().rows()

    for files in history:
        upload(store, "s", files)
        run(node)
    store.purge(purged, "a")
    upload(fresh := ma.Store("fresh"), "s", contents(ma.Store(), "s"))
    for each in (store, fresh):
        run(node, url=each.url)
    assert built(ma.Store()) == built(ma.Store("fresh"))


def test_a_kept_column_that_only_the_purged_row_filled_comes_back_empty(store):
    numbers = ma.map_rows("s", name="numbers", schema={"n": pl.Int64}, workers=1)(as_json)
    kept = ma.map_rows(numbers, name="kept", keep="n", workers=1)(lambda row: {"one": 1})
    upload(store, "s", {"a": '{"n": 1}', "b": '{"n": null}'})
    run(numbers, kept)
    store.purge("s", "a")
    run(numbers, kept)
    assert ma.Store().table("kept").dataframe().to_dicts() == [{"path": "b", "n": None, "one": 1}]


def test_each_branch_goes_on_from_where_it_was(store, calls):
    @ma.map_rows("s", workers=1)
    def texts(item):
        calls.note(text := item.read().decode())
        return {"text": text}

    upload(store, "s", {"a": "secret", "b": "old", "c": "deleted"})
    ma.build(texts)
    store.fork("fork")
    ma.build(texts, store=ma.Store(branch="fork"))
    upload(store, "s", {"b": "new"}, delete=["c"])
    upload(ma.Store(branch="fork"), "s", {"d": "own"})
    calls.take()
    store.purge("s", "a")
    expected = {"main": {"b": "new"}, "fork": {"b": "old", "c": "deleted", "d": "own"}}
    for branch, rows in expected.items():
        assert ma.build(texts, store=ma.Store(branch=branch))["texts"].snapshot_reason is None
        assert dict(ma.Store(branch=branch).table("texts").dataframe().rows()) == rows
    assert calls.take() == ["new", "own"]


@pytest.mark.parametrize("how", ["named", "placed", "recomputed", "with no origin"])
def test_paths_made_of_an_item_go_though_it_was_deleted_and_collected_before(store, monkeypatch, how):
    def steps(version):
        @ma.map_media("s", workers=1, version=version)
        def pages(item):
            return ma.File(item.read(), **({"path": f"out/{item.path}"} if how == "placed" else {"name": "1.txt"}))

        @ma.map_media(pages, workers=1)
        def words(item):
            return ma.File(item.read(), name="word.txt")

        return pages, words, ma.map_rows(words, name="sizes", workers=1)(lambda item: {"size": item.size})

    if how == "with no origin":  # as in stores of format 1
        sync = Listing.sync
        monkeypatch.setattr(Listing, "sync", lambda *arguments, lasting=(): sync(*arguments))
    upload(store, "s", {"secret-name": "x"})
    run(*steps("1"))
    upload(store, "s", {str(number): "y" for number in range(10)}, delete=["secret-name"])
    run(*(nodes := steps("2" if how == "recomputed" else "1")))
    store.gc(keep_days=0, grace_hours=0)
    store.purge("s", "secret-name")
    assert not holds(store, b"secret-name") and store.verify()
    run(*nodes)
    assert len(ma.Store().table("sizes")) == 10


@pytest.mark.parametrize("recomputes", ["1", "11", "01", "12", "02"])
def test_a_purge_follows_a_chosen_path_that_a_recompute_dropped(store, recomputes):
    def steps(first, second):
        @ma.map_media("s", workers=1, version=str(first))
        def pages(item):
            return ma.File(item.read(), path=f"out/{item.path}")

        @ma.map_media(pages, workers=1, version=str(second))
        def words(item):
            return ma.File(item.read(), name="word.txt")

        return pages, words, ma.map_rows(words, name="sizes", workers=1)(lambda item: {"size": item.size})

    upload(store, "s", {"secret-name": "x"})
    run(*steps(0, 0))
    first = second = 0
    for number, count in enumerate(map(int, recomputes)):  # of how many steps, in each build
        upload(store, "s", {f"new{number}": "y"}, delete=[] if number else ["secret-name"])
        first, second = first + (count > 0), second + (count > 1)
        run(*steps(first, second))
    store.gc(keep_days=0, grace_hours=0)
    store.purge("s", "secret-name")
    assert not holds(store, b"secret-name") and store.verify()
    run(*steps(first, second))
    assert len(ma.Store().table("sizes")) == len(recomputes)


def test_a_purge_reaches_a_version_that_outlived_the_one_it_was_made_of(store):
    def pages(folder):
        return ma.map_media("s", name="pages", workers=1)(lambda item: ma.File(item.read(), path=folder + item.path))

    words = ma.map_media("pages", name="words", workers=1)(lambda item: item.read() + b" words")
    texts = ma.map_rows(words, name="texts", workers=1)(lambda item: {"text": item.read().decode()})
    upload(store, "s", {"a": "classified", "b": "public"})
    run(pages("old/"), words, texts)
    run(pages("new/"), words)  # texts is behind, so it keeps the first version of words
    store.gc(keep_days=0, grace_hours=0)
    store.purge("s", "a")
    assert not holds(store, b"classified") and store.verify()
    assert ma.Store().table("texts").dataframe()["text"].to_list() == ["public words"]


def test_an_item_whose_path_begins_like_the_purged_one_keeps_its_history(store):
    def pages(version):
        return ma.map_media("s", name="pages", workers=1, version=version)(lambda item: ma.File(b"x", name="1.txt"))

    sizes = ma.map_rows("pages", name="sizes", workers=1)(lambda item: {"size": item.size})
    upload(store, "s", {"a": "1", "a.old": "2", "b": "3"})
    run(pages("1"), sizes)
    upload(store, "s", {"c": "4"}, delete=["a.old"])
    run(pages("2"), sizes)
    store.gc(keep_days=0, grace_hours=0)
    assert store.purge("s", "a").paths == {"pages": ["a/1.txt"], "s": ["a"], "sizes": ["a/1.txt"]}
