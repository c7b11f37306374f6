import os
import tempfile
import time
from functools import partial
from pathlib import Path

import polars as pl
import pytest

import media_assets as ma
from media_assets.explorer.notebook import html_of
from media_assets_tests.support import contents, files_under, upload

TEXTS = {f"{number:02}.txt": f"text {number}" for number in range(30)}


@pytest.fixture
def tracker(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return ma.UserPipelineTracker()


@pytest.fixture
def preview(tracker):
    return partial(ma.preview, tracker=tracker)


def shouting(source, calls, **options):
    @ma.map_media(source, **options)
    def loud(item):
        calls.note(f"loud {item.label}")
        return item.read().upper()

    return loud


def measuring(source, calls, extra=0):
    @ma.map_rows(source)
    def lengths(item):
        calls.note(f"lengths {item.label}")
        return {"length": item.size + extra}

    return lengths


def paths(shown):
    return shown.dataframe()["path"].to_list()


def test_an_unbuilt_pipeline_runs_on_a_sample_and_makes_no_store(store, folder, calls, preview):
    folder.write(TEXTS)
    loud = shouting(ma.folder_source("texts", folder, settle=0), calls)
    tried = preview(measuring(loud, calls), n=2)
    assert tried.dataframe().rows() == [("00.txt", 6), ("01.txt", 6)]
    assert tried.input.get_media_item_by_path("01.txt").read() == b"TEXT 1"
    assert calls.take() == ["lengths 00.txt", "lengths 01.txt", "loud 00.txt", "loud 01.txt"]
    assert tried.processed == {"texts": 2, "loud": 2, "lengths": 2}
    assert tried.estimate.items == 30
    assert not os.path.exists(store.url)


def test_what_is_built_is_read_and_the_store_stays_byte_for_byte(any_store, request, calls, preview):
    def everything():
        if any_store.url.startswith("s3://"):
            return request.getfixturevalue("s3").cat(request.getfixturevalue("s3").find(any_store.url))
        return files_under(any_store.url)

    upload(any_store, "texts", TEXTS)
    loud = shouting("texts", calls)
    lengths = measuring(loud, calls)
    ma.build(loud)
    calls.take()
    before = everything()
    assert paths(preview(lengths, n=2)) == ["00.txt", "01.txt"]
    assert calls.take() == ["lengths 00.txt", "lengths 01.txt"]
    assert preview(loud, n=2).output.get_media_item_by_path("00.txt").read() == b"TEXT 0"
    assert calls.take() == []
    assert before and everything() == before
    assert ma.build(lengths)["lengths"].processed == 30


def test_a_stale_upstream_runs_only_for_what_changed(store, calls, preview):
    upload(store, "texts", {"a.txt": "a", "b.txt": "b"})
    loud = shouting("texts", calls)
    ma.build(loud)
    upload(store, "texts", {"a.txt": "longer"})
    calls.take()
    assert preview(measuring(loud, calls)).dataframe().rows() == [("a.txt", 6), ("b.txt", 1)]
    assert calls.take() == ["lengths a.txt", "lengths b.txt", "loud a.txt"]
    assert contents(store, "loud") == {"a.txt": "A", "b.txt": "B"}


def test_samples_by_seed_and_glob_are_the_same_before_and_after_a_build(store, folder, preview):
    folder.write(TEXTS)
    texts = ma.folder_source("texts", folder, settle=0)

    @ma.transform(src=ma.MediaSetInput(texts), out=ma.TableOutput("listed"))
    def listed(src, out):
        out.write_dataframe(src.dataframe().select("path"))

    def samples():
        return [paths(preview(listed, n=5, **how)) for how in ({"seed": 1}, {"seed": 2}, {"glob": "?7.TXT"})]

    one, two, globbed = unbuilt = samples()
    assert len(one) == 5 and one != two and one != list(TEXTS)[:5]
    assert globbed == ["07.txt", "17.txt", "27.txt"]
    ma.build(texts)
    assert samples() == unbuilt
    assert "no item that matches '*.pdf'" in preview(listed, glob="*.pdf").notes[0]


def test_the_sample_is_of_what_the_function_accepts(store, folder, calls, preview):
    folder.write(TEXTS | {f"z{number}.json": f"[{number}]" for number in range(4)})
    texts = ma.folder_source("texts", folder, settle=0)
    loud = shouting(texts, calls, accepts="application/json")
    for _ in ("unbuilt", "built"):
        tried = preview(loud, n=2)
        assert (paths(tried), tried.estimate.items) == (["z0.json", "z1.json"], 4)
        ma.build(texts)


def test_after_an_edit_of_the_last_step_only_that_step_runs(store, folder, calls, preview):
    def pipeline(extra):
        loud = shouting(ma.folder_source("texts", folder, settle=0), calls)

        @ma.transform(src=ma.MediaSetInput(loud), out=ma.MediaSetOutput("copies"))
        def copy(src, out):
            calls.note("copy")
            for rid in src.dataframe()["media_item_rid"]:
                out.fast_copy_media_item(src, rid)

        return [copy, measuring("copies", calls, extra)]

    folder.write(TEXTS)
    assert preview(pipeline(0), "lengths", n=1).dataframe().rows() == [("00.txt", 6)]
    assert calls.take() == ["copy", "lengths 00.txt", "loud 00.txt"]
    assert preview(pipeline(1), "lengths", n=1).dataframe().rows() == [("00.txt", 7)]
    assert calls.take() == ["lengths 00.txt"]
    folder.write({"00.txt": "new"})
    assert preview(pipeline(1), "lengths", n=1).dataframe().rows() == [("00.txt", 4)]


def test_evicting_frees_the_cache_and_the_files_of_that_pipeline_alone(store, calls, preview, tracker):
    upload(store, "texts", {"a.txt": "a"})
    mine, other = (tracker.add_user_pipeline([shouting("texts", calls)]) for _ in range(2))
    first, kept = preview(mine, "loud"), preview(other, "loud")
    again = preview(first.pipeline, "loud")
    assert len(calls.take()) == len(list(Path("scratch").glob("media-assets-*"))) == 2
    assert tracker.get_user_pipeline(again.pipeline) is mine
    again.evict()
    assert tracker.get_user_pipeline(first.pipeline) is None
    assert len(list(Path("scratch").glob("media-assets-*"))) == 1
    assert kept.output.get_media_item_by_path("a.txt").read() == b"A"
    tracker.clear()
    preview(mine, "loud")
    assert calls.take() == ["loud a.txt"]


def test_the_cache_does_not_outlive_what_garbage_collection_removed(store, calls, preview):
    upload(store, "texts", {"a.txt": "a", "b.txt": "B"})
    loud = shouting("texts", calls)
    preview(loud)
    upload(store, "texts", {"b.txt": "b"})
    store.gc(keep_days=0, grace_hours=0)
    assert preview(loud).output.get_media_item_by_path("b.txt").read() == b"B"


def test_nothing_that_writes_outside_the_store_runs(store, calls, preview):
    upload(store, "texts", TEXTS)

    @ma.transform(src=ma.MediaSetInput("texts"), out=ma.TableOutput("sent"), writes_to="index-{branch}")
    def send(src, out):
        calls.note("sent")

    for node in (ma.folder_export("site", "texts", "site"), send):
        tried = preview(node, n=3)
        assert len(tried.input) == 3 and tried.output is None
        assert "not run" in tried.notes[0]
    assert calls.take() == [] and not Path("site").exists()

    @ma.transform(sent=ma.TableInput(send), out=ma.TableOutput("after"))
    def after(sent, out): ...

    with pytest.raises(ma.NotFoundError, match=r"'sent' has not been built.*may write outside"):
        preview(after)


def test_failures_come_with_their_tracebacks_even_when_every_call_fails(store, preview):
    upload(store, "texts", {"a.txt": "a", "b.txt": "b"})

    @ma.map_rows("texts")
    def numbers(item):
        return {"number": int(item.read())}

    @ma.transform(src=ma.MediaSetInput("texts"), out=ma.MediaSetOutput("never"))
    def whole(src, out):
        raise KeyError("no such column")

    failures = preview(numbers).failures()
    assert failures["path"].to_list() == ["a.txt", "b.txt"]
    assert "int(item.read())" in failures["traceback"][0]
    tried = preview(measuring(whole, None))
    ((name, path, error, traceback),) = tried.failures().rows()
    assert (name, path, error) == ("never", None, "KeyError: 'no such column'")
    assert "in whole" in traceback and "engine.py" not in traceback
    assert tried.output is None and "no such column" in repr(tried)


def test_an_incremental_transform_shows_todays_code_and_gets_its_other_inputs_whole(store, preview):
    upload(store, "texts", TEXTS)
    with store.table("labels").write() as out:
        out.write_dataframe(pl.DataFrame({"path": list(TEXTS)[::-1], "label": range(30)}))

    def labelling(offset):
        @ma.incremental(snapshot_inputs=["labels"])
        @ma.transform(
            labels=ma.TableInput("labels"), src=ma.MediaSetInput("texts", batch_limit=2), out=ma.TableOutput("out")
        )
        def label(labels, src, out):
            rows = src.dataframe().join(labels.dataframe(), on="path").sort("path")
            out.write_dataframe(rows.select(pl.col("label") + offset))

        return label

    assert preview(labelling(0), n=3).dataframe()["label"].to_list() == [29, 28, 27]
    assert preview(labelling(100), n=3).dataframe()["label"].to_list() == [129, 128, 127]


def test_a_virtual_table_is_sampled_and_several_outputs_are_shown(store, preview):
    Path("numbers.csv").write_text("n\n" + "\n".join(map(str, range(100))))

    @ma.transform(src=ma.VirtualTableInput("numbers.csv"), a=ma.TableOutput("a"), b=ma.MediaSetOutput("b"))
    def split(src, a, b):
        a.write_dataframe(src.scan())
        b.put_media_item(b"x", "x.txt")

    tried = preview(split, n=3)
    assert (tried.dataframe()["n"].to_list(), tried.estimate.items) == ([0, 1, 2], 100)
    assert paths(preview([split], "b", n=3)) == ["x.txt"]
    assert len(set(preview(split, n=9, seed=0).dataframe()["n"]) - set(range(9))) > 0


def test_a_manifest_reads_only_the_sampled_files(store, folder, preview):
    folder.write(TEXTS | {"list.csv": "filename,kind\n" + "".join(f"{path},note\n" for path in TEXTS)})
    tried = preview(ma.manifest_source("listed", folder.root / "list.csv"), n=2)
    assert (paths(tried), tried.processed, tried.estimate.items) == (["00.txt", "01.txt"], {"listed": 2}, 30)


def test_lookups_reach_past_the_sample_and_a_corrected_one_shows(store, folder, preview):
    folder.write({"a.json": "[]", "b.json": "[]", "notes/a.json.txt": "old"})
    files = ma.folder_source("files", folder, settle=0)

    @ma.map_rows(files, accepts="application/json", lookups={"notes": files})
    def noted(item, notes):
        return {"note": notes[f"notes/{item.path}.txt"].read().decode()}

    assert preview(noted, n=1).dataframe().rows() == [("a.json", "old")]
    folder.write({"notes/a.json.txt": "new"})
    assert preview(noted, n=1).dataframe().rows() == [("a.json", "new")]


def test_an_unbuilt_set_that_is_looked_in_gets_the_same_sample_and_a_note(store, calls, preview):
    upload(store, "texts", TEXTS)

    @ma.map_media("texts", lookups={"loud": shouting("texts", calls)})
    def both(item, loud):
        return item.read() + loud[item.path].read()

    tried = preview(both, n=1, glob="2*")
    assert tried.output.get_media_item_by_path("20.txt").read() == b"text 20TEXT 20"
    assert "only a sample" in tried.notes[0]


def test_rows_of_a_table_go_through_batches(store, preview):
    upload(store, "texts", TEXTS)

    @ma.map_rows("texts")
    def words(item):
        return [{"word": word} for word in item.read().decode().split()]

    loud = ma.map_batches(
        "loud",
        words,
        preprocess=lambda row: {"word": row["word"]},
        batchprocess=lambda batch: {"loud": [word.upper() for word in batch["word"]]},
    )
    tried = preview(loud, n=3)
    assert tried.dataframe().rows() == [("00.txt", "TEXT"), ("00.txt", "0"), ("01.txt", "TEXT")]
    assert tried.estimate.items == 60


def test_a_branch_is_previewed_as_it_reads(store, calls, preview):
    upload(store, "texts", {"a.txt": "a"})
    upload(store.on_branch("trial"), "texts", {"b.txt": "b"})
    loud = shouting("texts", calls)
    assert paths(preview(loud, branch="trial")) == ["a.txt", "b.txt"]
    assert paths(preview(loud)) == ["a.txt"]


def test_the_estimate_scales_the_sample_up(store, preview):
    upload(store, "texts", TEXTS)

    @ma.map_media("texts", workers=1)
    def slow(item):
        time.sleep(0.05)
        return item.read().ljust(1000)

    first = preview(slow, n=3).estimate
    assert (first.items, first.bytes) == (30, 30_000)
    assert first.seconds >= 30 * 0.05
    assert preview(slow, n=3).estimate == first


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["luod"], {}, "Did you mean 'loud'"),
        ([], {}, "Name one of: loud"),
        (["texts"], {}, "not produced by this pipeline"),
        (["loud"], {"n": 0}, "n cannot be 0"),
        (["loud"], {"seed": "x"}, "seed cannot be 'x'"),
        (["loud"], {}, "There is no set 'texts'"),
    ],
)
def test_mistakes_are_named(store, calls, preview, names, options, message):
    with pytest.raises(ma.MediaAssetsError, match=message):
        preview([shouting("texts", calls)], *names, **options)


@pytest.mark.parametrize("new", [{}, {"00a.txt": "new"}])
def test_a_few_calls_among_kept_results_give_no_time(store, preview, new):
    upload(store, "texts", TEXTS | {"01.txt": "bad"})

    @ma.map_rows("texts")
    def checked(item):
        assert item.read() != b"bad"
        return {"size": item.size}

    ma.build(checked)
    upload(store, "texts", new)
    tried = preview(checked)
    assert tried.processed["checked"] == 1 + len(new) and tried.estimate.seconds is None


@pytest.mark.parametrize("kind", [ma.map_rows, ma.map_media])
def test_each_row_is_paired_with_its_own_results_and_error(store, preview, kind):
    upload(store, "books", {"a.txt": "6", "b.txt": "2"})
    pages = ma.map_rows("books", name="pages")(lambda item: [{"page": n + 1} for n in range(int(item.read()))])

    @kind(pages)
    def parts(row):
        page = row["page"]
        if page in (3, 5):
            raise ValueError(f"page {page}")
        names = [f"{9 - page}-{part}" for part in range(0 if page == 1 else 1 if page == 2 else 2)]
        return [{"name": name} if kind is ma.map_rows else ma.File(b"", path=f"{name}/{row['path']}") for name in names]

    for _ in ("run", "kept"):
        tried = preview(parts)
        given, made = tried.input.dataframe().rows(), tried.dataframe()["name" if kind is ma.map_rows else "path"]
        assert [
            (*given[each.inputs[0]], [made[n][:3] for n in each.results], each.error[:18]) for each in tried.pairs()
        ] == [
            ("a.txt", 1, [], ""),
            ("a.txt", 2, ["7-0"], ""),
            ("a.txt", 3, [], "ValueError: page 3"),
            ("a.txt", 4, ["5-0", "5-1"], ""),
            ("a.txt", 5, [], "ValueError: page 5"),
            ("a.txt", 6, ["3-0", "3-1"], ""),
            ("b.txt", 1, [], ""),
            ("b.txt", 2, ["7-0"], ""),
        ]


@pytest.mark.parametrize("source", ["texts", "rows"])
def test_a_group_is_paired_with_all_its_members(store, preview, source):
    with store.media_set("texts").write() as out:
        for number in range(5):
            out.put_media_item(b"", str(number), metadata={"odd": number % 2})
    with store.table("rows").write(key="n") as out:
        out.write_dataframe(pl.DataFrame({"n": [8, 9, 10, 11, 12], "odd": [0, 1, 0, 1, 0]}))
    tried = preview(ma.map_groups(source, by="odd", name="counts")(lambda members: {"count": len(members)}))
    assert [(each.inputs, each.results) for each in tried.pairs()] == [([0, 2, 4], [0]), ([1, 3], [1])]
    assert "count: 3" in html_of(tried).replace("</i>", "")
