import io
import os
import sys

import fsspec
import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake

import media_assets as ma
from media_assets_tests.support import upload
from media_assets_tests.transforms.probe import named


class Reader:
    """Copies a virtual table to the table `copy`."""

    def __init__(self, store, location, **options):
        self.store, self.before = store, lambda ctx, rows: None

        def follow(ctx, rows, out):
            self.before(ctx, rows)
            added, previous, current = (rows.dataframe(mode) for mode in ("added", "previous", "current"))
            assert sorted(added.rows() + previous.rows(), key=repr) == sorted(current.rows(), key=repr)
            self.calls.append(("added" if ctx.is_incremental else "snapshot", rows.dataframe().rows()))
            out.write_dataframe(rows.scan())

        source = ma.VirtualTableInput(location, **options)
        self.node = ma.incremental()(ma.transform(version=1, rows=source, out=ma.TableOutput("copy"))(follow))

    def build(self):
        self.calls = []
        ma.build(self.node)
        return self.calls

    def copy(self):
        return self.store.table("copy").dataframe()


class Files:
    def __init__(self, root, fs):
        self.root, self.fs = root, fs

    def __truediv__(self, path):
        return f"{self.root}/{path}"

    def write(self, path, data):
        if isinstance(data, dict):
            pl.DataFrame(data).write_parquet(buffer := io.BytesIO())
            data = buffer.getvalue()
        self.fs.pipe_file(self / path, data)

    def append(self, path, data):
        self.write(path, self.fs.cat_file(self / path) + data)


@pytest.fixture
def files(any_store, request, tmp_path):
    """Beside the store: on local disk, or on S3."""
    if not any_store.url.startswith("s3://"):
        return Files(str(tmp_path / "theirs [1]"), fsspec.filesystem("file", auto_mkdir=True))
    return Files(any_store.url.removesuffix("store") + "theirs", request.getfixturevalue("s3"))


def delta_options(url):
    return {"aws_allow_http": "true", "aws_endpoint_url": os.environ["AWS_ENDPOINT_URL"]} if "://" in url else None


def write_delta(url, data, mode="append", **options):
    write_deltalake(url, pl.DataFrame(data), mode=mode, storage_options=delta_options(url), **options)


def test_new_parquet_files_are_added_and_anything_else_is_a_replace(any_store, files):
    reader = Reader(any_store, files / "t")
    files.write("t/b.parquet", {"n": [1, 2]})
    assert reader.build() == [("snapshot", [(1,), (2,)])]
    files.write("t/_SUCCESS", b"")
    files.write("t/_temporary/c.parquet", b"half")
    assert reader.build() == []
    files.write("t/a.parquet", {"n": [3], "note": ["new"]})
    assert ma.plan(reader.node).dataframe().select("mode", "waiting").rows() == [("incremental", 1)]
    assert reader.build() == [("added", [(3, "new")])]
    files.write("t/b.parquet", {"n": [1, 2, 4]})
    assert reader.build() == [("snapshot", [(3, "new"), (1, None), (2, None), (4, None)])]
    files.fs.rm_file(files / "t/a.parquet")
    assert reader.build() == [("snapshot", [(1,), (2,), (4,)])]
    files.write("t/c.parquet", {"n": ["text"]})
    with pytest.raises(ma.InvalidInputError, match=r"c\.parquet: column 'n'"):
        reader.build()


def test_hive_folders_become_columns(any_store, files):
    files.write("t/year=2020/a.parquet", {"n": [1]})
    assert Reader(any_store, files / "t").build() == [("snapshot", [(1, 2020)])]


def test_a_parquet_file_rewritten_during_a_build_is_read_again(any_store, files):
    reader, rewrites = Reader(any_store, files / "t.parquet"), [{"n": [7, 8, 9]}]
    files.write("t.parquet", {"n": [1]})
    reader.before = lambda ctx, rows: files.write("t.parquet", rewrites.pop()) if rewrites else None
    reader.build()
    assert reader.copy()["n"].to_list() == [7, 8, 9]
    assert reader.build() == []


def test_rows_appended_to_a_csv_are_added_and_anything_else_is_a_replace(any_store, files):
    reader = Reader(any_store, files / "t.csv")
    files.write("t.csv", b'n,word\n1,"two\nlines"\n')
    assert reader.build() == [("snapshot", [(1, "two\nlines")])]
    files.append("t.csv", b"2,007")
    assert reader.build() == [("added", [(2, "007")])]
    files.append("t.csv", b"")
    assert reader.build() == []
    files.append("t.csv", b"\n3,un")
    assert reader.build() == [("added", [(3, "un")])]
    files.append("t.csv", b"finished\n")
    assert reader.build() == [("snapshot", [(1, "two\nlines"), (2, "007"), (3, "unfinished")])]
    files.write("t.csv", b"n,word\n1,a\n")
    assert reader.build() == [("snapshot", [(1, "a")])]
    files.write("t.csv", b"n,word\n1,b\n2,c\n")
    assert reader.build() == [("snapshot", [(1, "b"), (2, "c")])]


def test_a_csv_column_gets_its_type_from_all_files_and_a_change_of_type_is_a_replace(store, folder):
    reader = Reader(store, folder)
    folder.write({"a.csv": "id,note\n7,\n"})
    reader.build()
    folder.write({"b.csv": "id,note\n8,1\n", "empty.csv": ""})
    assert reader.build() == [("added", [(8, 1)])]
    folder.write({"c.csv": "note,id\n2,x9\n"})
    assert reader.build() == [("snapshot", [("7", None), ("8", 1), ("x9", 2)])]


def test_other_reading_options_make_a_snapshot(store, folder):
    folder.write({"a.txt": "Prices\nid;price;name\n007;1,5;café\n".encode("cp1252")})
    options = {"format": "csv", "skip_lines": 1, "encoding": "cp1252", "decimal_comma": True}
    assert Reader(store, folder.root / "a.txt", **options).build() == [("snapshot", [("007", 1.5, "café")])]
    as_number = Reader(store, folder.root / "a.txt", **options, schema={"id": pl.Int64})
    assert as_number.build() == [("snapshot", [(7, 1.5, "café")])]


def test_a_csv_saved_by_a_spreadsheet_reads_like_a_clean_one(store, folder):
    folder.write({"a.CSV": '\ufeffid ; name;\r\n1;"a\tb; c";\r\n;;\r\n  \r\n2;d;\r\n\r\n'})
    (reader := Reader(store, folder)).build()
    assert reader.copy().to_dicts() == [{"id": 1, "name": "a\tb; c"}, {"id": 2, "name": "d"}]


def test_a_csv_rewritten_before_the_function_reads_it_is_read_again(store, folder):
    reader, rewrites = Reader(store, folder), ["n\n7\n8\n"]
    folder.write({"t.csv": "n\n1\n"})
    reader.before = lambda ctx, rows: folder.write({"t.csv": rewrites.pop()}) if rewrites else None
    assert reader.build() == [("snapshot", [(7,), (8,)])]


def test_delta_appends_are_added_and_anything_else_is_a_replace(any_store, files):
    url = files.root.removesuffix(" [1]") + "/t"
    reader = Reader(any_store, url)
    write_delta(url, {"n": [1], "kind": ["a b/c%"]}, partition_by="kind")
    assert reader.build() == [("snapshot", [(1, "a b/c%")])]
    write_delta(url, {"n": [2], "kind": ["d"], "note": ["new"]}, schema_mode="merge")
    assert reader.build() == [("added", [(2, "d", "new")])]
    assert reader.build() == []
    DeltaTable(url, storage_options=delta_options(url)).delete("n = 2")
    assert reader.build() == [("snapshot", [(1, "a b/c%", None)])]
    write_delta(url, {"n": [3], "kind": ["e"], "note": ["all"]}, "overwrite")
    assert reader.build() == [("snapshot", [(3, "e", "all")])]


def test_every_version_of_a_delta_table_with_deletion_vectors_is_a_replace(store, tmp_path):
    url = str(tmp_path / "t")
    reader = Reader(store, url)
    write_delta(url, {"n": [1]}, configuration={"delta.enableDeletionVectors": "true"})
    reader.build()
    write_delta(url, {"n": [2]})
    ((mode, rows),) = reader.build()
    assert (mode, sorted(rows)) == ("snapshot", [(1,), (2,)])


@pytest.mark.parametrize("kind", ["csv", "parquet", "delta"])
def test_what_arrives_during_a_build_is_left_for_the_next(any_store, files, kind):
    url = files.root.removesuffix(" [1]") + "/t" if kind == "delta" else files / "t"
    grow = {
        "csv": lambda n: files.write("t/t.csv", b"n\n" + b"".join(b"%d\n" % (row + 1) for row in range(n))),
        "parquet": lambda n: files.write(f"t/{n}.parquet", {"n": [n]}),
        "delta": lambda n: write_delta(url, {"n": [n]}),
    }[kind]
    reader = Reader(any_store, url)
    grow(1)
    reader.before = lambda ctx, rows: None if ctx.is_incremental else grow(2)
    assert reader.build() + reader.build() == [("snapshot", [(1,)]), ("added", [(2,)])]


def test_it_mixes_with_a_limited_media_set_and_makes_a_plain_transform_out_of_date(store, folder, probe, calls):
    @ma.transform(rows=ma.VirtualTableInput(folder), out=ma.TableOutput("count"))
    def count(rows, out):
        out.write_dataframe(rows.scan().select(pl.len()))

    node = probe.node(1, more={"labels": ma.VirtualTableInput(folder)})
    probe.then = lambda ctx, labels, **sets: calls.note(labels.dataframe()["n"].to_list())
    upload(store, "src", named("a1", "b1"))
    folder.write({"t.csv": "n\n1\n"})
    ma.build(node, count)
    folder.write({"t.csv": "n\n1\n"})
    assert ma.build(node, count) == {}
    folder.write({"t.csv": "n\n1\n2\n"})
    ma.build(node, count)
    assert (calls.peek(), store.table("count").dataframe().item()) == ([[1], [], [2]], 2)


def test_removed_is_empty_after_appends_and_refused_after_a_replace(store, folder):
    reader, removed = Reader(store, folder), []
    reader.before = lambda ctx, rows: removed.append(rows.dataframe("removed").height)
    for text in ("n\n1\n", "n\n1\n2\n"):
        folder.write({"t.csv": text})
        reader.build()
    folder.write({"t.csv": "n\n3\n"})
    with pytest.raises(ma.InvalidInputError, match="keeps no history"):
        reader.build()
    assert removed == [0, 0]


def test_a_table_that_has_gone_is_an_error_and_no_replace(any_store, files):
    reader = Reader(any_store, files / "t", format="csv")
    files.write("t/a.csv", b"n\n1\n")
    reader.build()
    files.fs.rm(files / "t", recursive=True) if "://" in files.root else os.rename(files / "t", files / "away")
    with pytest.raises(ma.SourceError, match="/t cannot be read"):
        reader.build()
    assert reader.copy().rows() == [(1,)]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"a.parquet": "half written"}, r"a\.parquet cannot be read"),
        ({"a.csv": "n\n1\n", "b.parquet": ""}, "both Parquet and CSV.*format="),
        ({"a.csv": "Report,\nid,name\n1,a\n"}, "column 2 has no name.*skip_lines="),
        ({"a.csv": "id,id\n1,2\n"}, "column 2 has no name of its own"),
        ({"a.csv": ""}, "it is empty"),
        ({"a.csv": "id,name\n1,a\n2"}, "line 3 .*1 cells"),
        ({"a.json": "{}"}, "no Delta log"),
        ({"a.csv": "name\ncafé\n".encode("cp1252")}, r"a\.csv cannot be read.*encoding="),
        ({"a.csv": "n\n1\n2,3\n"}, r"a\.csv cannot be read"),
    ],
)
def test_what_cannot_be_read_is_named(store, folder, written, message):
    folder.write(written)
    with pytest.raises(ma.SourceError, match=message):
        Reader(store, folder).build()


def test_delta_without_its_extra_says_how_to_install_it(store, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ma.MissingExtraError, match=r"\[delta\]"):
        Reader(store, folder, format="delta").build()


CLEAN = "id,name,price,sold\n007,Zoë,1200,true\n8,Bo,2.5,false\n9,NA,,\n"
GERMAN = CLEAN.replace(",", ";").replace("1200", "1.200").replace("2.5", "2,5")


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        (GERMAN, {}),
        (GERMAN, {"decimal_comma": True}),
        (GERMAN.replace(";", "\t").encode("utf-16"), {}),
        (CLEAN.replace(",", ", "), {}),
        (f"sep=,\n{CLEAN}", {}),
        (f"sep=:\r\n{CLEAN.replace(',', ':')}", {}),
        (CLEAN.replace("1200", '"1,200.00"').replace("NA,,", "NA,#N/A,-"), {}),
        (CLEAN + CLEAN.partition("\n")[0], {}),
    ],
)
def test_a_csv_is_read_as_a_manifest_is(store, folder, saved, options):
    folder.write({"a.csv": saved})
    (reader := Reader(store, folder, **options)).build()
    assert reader.copy().columns == ["id", "name", "price", "sold"]
    assert reader.copy().rows() == [("007", "Zoë", 1200.0, True), ("8", "Bo", 2.5, False), ("9", "NA", None, None)]


def test_what_programs_write_keeps_its_value(store, folder):
    long = "x" * 200_000
    folder.write({"a.csv": f"id,x,day,text\n1234567890123456789,1e300,2024-01-31,{long}\n-1,inf,2024-02-01,\n"})
    (reader := Reader(store, folder)).build()
    assert reader.copy().rows() == [(1234567890123456789, 1e300, "2024-01-31", long), (-1, 1e999, "2024-02-01", None)]


def test_an_unclear_decimal_mark_is_never_guessed(store, folder):
    folder.write({"a.csv": "id;price\n1;1.200\n"})
    with pytest.raises(ma.SourceError, match=r"'1\.200' in column 'price'.*decimal_comma="):
        Reader(store, folder).build()
    assert Reader(store, folder, decimal_comma=False).build() == [("snapshot", [(1, 1.2)])]
    assert Reader(store, folder, decimal_comma=True).build() == [("snapshot", [(1, 1200)])]


def test_an_appended_row_that_changes_how_earlier_ones_read_is_a_replace(store, folder):
    folder.write({"a.tsv": "id\tprice\n1\t1.200\n"})
    (reader := Reader(store, folder)).build()
    folder.write({"a.tsv": "id\tprice\n1\t1.200\n2\t2,5\n"})
    assert reader.build() == [("snapshot", [(1, 1200.0), (2, 2.5)])]


@pytest.mark.parametrize("others", [{}, {"b.csv": "n\n2\n"}])
def test_a_csv_that_was_emptied_is_an_error_and_its_rows_stay(store, folder, others):
    folder.write({"a.csv": "n\n1\n"} | others)
    (reader := Reader(store, folder, format="csv")).build()
    folder.write({"a.csv": ""})
    with pytest.raises(ma.SourceError, match=r"a\.csv cannot be read: it is empty"):
        reader.build()
    folder.delete("a.csv", *others)
    with pytest.raises(ma.SourceError, match="no files left"):
        reader.build()
    assert reader.copy().height == 1 + len(others)
    folder.write({"a.csv": "n\n"})
    assert reader.build() == [("snapshot", [])]
