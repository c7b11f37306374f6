"""`map_groups` calls its function once for each group that has changed."""

from pathlib import Path

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload


def write(store, rows=(), delete=(), mode="modify"):
    with store.table("clips").write(mode, key="id") as out:
        out.write_dataframe(pl.DataFrame(rows, {"id": pl.Int64, "speaker": pl.String, "x": pl.Int64}, orient="row"))
        out.delete_rows(delete)


@pytest.fixture
def sums(calls):
    def define(**options):
        @ma.map_groups("clips", by="speaker", workers=1, **options)
        def sums(rows):
            assert rows.columns == ["id", "x"]
            calls.note(rows["id"].to_list())
            return {"sum": rows["x"].sum()}

        return sums

    return define


@pytest.mark.parametrize("options", [{}, {"batch_limit": 1}])
def test_a_changed_added_moved_or_deleted_member_reruns_its_groups_alone(store, calls, sums, options):
    def build(*rows, **how):
        write(store, rows, **how)
        ma.build(sums(**options))
        return calls.take(), store.table("sums").dataframe().rows()

    first = (10, "a", 1), (9, "a", 2), (3, "b", 4), (4, None, 8)
    assert build(*first) == ([[3], [4], [9, 10]], [(None, 8), ("a", 3), ("b", 4)])
    assert build((3, "b", 5)) == ([[3]], [(None, 8), ("a", 3), ("b", 5)])
    assert build((9, "b", 2)) == ([[3, 9], [10]], [(None, 8), ("a", 1), ("b", 7)])
    assert build(delete=[4, 3]) == ([[9]], [("a", 1), ("b", 2)])
    assert build(*first[:3], mode="replace") == ([], [("a", 3), ("b", 4)])
    assert build(mode="replace") == ([], [])


def test_a_group_is_called_whole_however_many_increments_there_are(store, calls, sums, monkeypatch):
    monkeypatch.setattr("media_assets.transforms.per_item.build._USUAL_ITEMS", 4)
    write(store, [(n, "abc"[n % 3], 1) for n in range(9)])
    assert ma.build(sums())["sums"].increments == 3
    assert calls.take() == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


def test_a_summary_of_each_document_is_not_made_again_after_a_rename(store, calls):
    @ma.map_rows("docs", workers=1)
    def words(item):
        return [{"word": word, "length": len(word)} for word in item.read().decode().split()]

    @ma.map_groups(words, by="path", workers=1)
    def summaries(rows):
        calls.note(rows["word"].to_list())
        return {"text": "".join(rows["word"])}

    @ma.map_groups(words, by=["length"], workers=1)
    async def by_length(rows):
        return rows.select("word", "path")

    upload(store, "docs", {"a": "z yy x", "b": "w"})
    ma.build(summaries, by_length)
    assert calls.take() == [["w"], ["z", "yy", "x"]]
    upload(store, "docs", {"c": "z yy x"}, delete=["a"])
    ma.build(summaries, by_length)
    assert calls.take() == []
    assert store.table("summaries").dataframe().rows() == [("b", "w"), ("c", "zyyx")]
    assert store.table("by_length").dataframe().rows() == [(1, "w", "b"), (1, "z", "c"), (1, "x", "c"), (2, "yy", "c")]
    assert store.purge("docs", "b", dry_run=True).untraced == ["by_length"]
    store.purge("docs", "b")
    ma.build(summaries, by_length)
    assert store.table("by_length").dataframe()["word"].to_list() == ["z", "x", "yy"]
    assert store.verify()


def test_items_are_grouped_by_their_metadata(store, calls):
    def put(**albums):
        with store.media_set("photos").write() as out:
            for path, album in albums.items():
                out.put_media_item(path.upper().encode(), path, metadata={"album": album, "owner": path})

    @ma.map_groups("photos", by=["album", "mime"], keep="owner", workers=1)
    def albums(items):
        calls.note([item.path for item in items])
        return {"text": b"".join(item.read() for item in items)}

    put(b=1, a=1, c=2)
    ma.build(albums)
    assert calls.take() == [["a", "b"], ["c"]]
    put(d=2)
    ma.build(albums)
    assert calls.take() == [["c", "d"]]
    rows = store.table("albums").dataframe()["album", "owner", "text"].rows()
    assert rows == [(1, "a", b"AB"), (2, "c", b"CD")]


def test_a_failing_group_fails_alone_and_is_mended_by_a_change(store):
    @ma.map_groups("clips", by="speaker", workers=1)
    def inverse(rows):
        return {"y": 1 / rows["x"].sum()}

    write(store, [(1, "a", 0), (2, "b", 2)])
    ma.build(inverse)
    assert store.table("inverse").failures()["path"].to_list() == ["a"]
    write(store, [(3, "a", 4)])
    assert ma.build(inverse)["inverse"].failed == 0
    assert store.table("inverse").dataframe().rows() == [("a", 0.25), ("b", 0.5)]


@pytest.mark.parametrize("members", [900, 3000])
def test_a_group_too_large_is_refused_with_its_key_and_size(store, calls, sums, monkeypatch, members):
    write(store, [(n, "big", 1) for n in range(members)] + [(-1, "small", 1)])
    monkeypatch.setenv("MEDIA_ASSETS_MAX_GROUP_BYTES", "10000")
    ma.build(sums())
    assert calls.take() == [[-1]]
    (error,) = store.table("sums").failures()["error"]
    assert "speaker = 'big' takes about " in error
    assert "over the limit of 10,000 bytes" in error
    monkeypatch.delenv("MEDIA_ASSETS_MAX_GROUP_BYTES")
    ma.build(sums())
    assert (len(calls.take()), store.table("sums").dataframe().rows()) == (1, [("big", members), ("small", 1)])


def test_a_preview_tries_whole_groups_of_a_csv_file(store):
    Path("clips.csv").write_text("id,speaker\n" + "".join(f"{n},{'abc'[n % 3]}\n" for n in range(9)))

    @ma.map_groups(ma.VirtualTableInput("clips.csv", key="id"), by="speaker", workers=1)
    def counts(rows):
        return {"n": len(rows)}

    assert ma.preview(counts, n=2).dataframe().rows() == [("a", 3), ("b", 3)]
    ma.build(counts)
    Path("clips.csv").write_text("id,speaker\n0,a\n1,d\n")
    ma.build(counts)
    assert store.table("counts").dataframe().rows() == [("a", 1), ("d", 1)]


def test_a_nanosecond_counts(store):
    node = ma.map_groups("t", by="id", name="out", workers=1)(lambda rows: {"ns": rows["at"].dt.nanosecond()[0]})
    for ns in (1, 2):
        with store.table("t").write(key="id") as out:
            out.write_dataframe(pl.DataFrame({"id": [1], "at": pl.Series([ns]).cast(pl.Datetime("ns"))}))
        ma.build(node)
        assert store.table("out").dataframe().rows() == [(1, ns)]
