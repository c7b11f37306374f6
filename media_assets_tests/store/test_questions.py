"""`why`, `sql` and what a commit records of its making."""

import json
import subprocess

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload


@pytest.fixture
def built(store, folder):
    docs = ma.folder_source("docs", folder, settle=0)

    @ma.map_media(docs, workers=1)
    def pages(item):
        return [ma.File(word, name=f"{n}.txt") for n, word in enumerate(item.read().decode().split(), 1)]

    @ma.map_rows(pages, lookups={"labels": "labels"}, workers=1)
    def labelled(item, labels):
        return {"label": labels.get(item.read().decode(), {}).get("label"), "share": 1 / (item.size - 3)}

    @ma.map_groups(labelled, by="label", workers=1)
    def counts(rows):
        return {"n": len(rows)}

    @ma.transform(src=ma.TableInput(counts), out=ma.TableOutput("total"))
    def total(src, out):
        out.write_dataframe(src.scan().select(pl.col("n").sum()))

    with store.table("labels").write(key="word") as out:
        out.write_dataframe(pl.DataFrame({"word": ["x", "y"], "label": ["letter", "letter"]}))
    folder.write({"a.txt": "x y", "b.txt": "zz bad"})
    ma.build(nodes := [total, ma.folder_export("site", pages, "public")])
    return nodes


def tree(step, way="inputs"):
    return {
        f"{each.set}:{each.path}": tree(each, way) for each in (step if isinstance(step, list) else getattr(step, way))
    }


def test_why_goes_back_to_the_files_and_on_to_all_that_derives(store, folder, built):
    found = store.why("counts", "letter")
    assert tree(found.origin) == {
        f"labelled:a.txt/{n}.txt": {f"pages:a.txt/{n}.txt": {"docs:a.txt": {}}} for n in (1, 2)
    }
    row = found.origin.inputs[0]
    assert [(each.set, each.path, each.exists) for each in row.lookups] == [("labels", "x", True)]
    assert row.inputs[0].inputs[0].source == str(folder.root)
    assert (row.code_version, row.run_id) == store.table("labelled").history()["code_version", "run_id"].row(0)
    assert None not in (row.code_version, row.run_id, row.committed_at)
    assert tree(store.why("labels", "y").derived, "derived") == {
        "labelled:a.txt/2.txt": {"counts:letter": {"total:None": {}}}
    }
    assert "site:a.txt/1.txt" in tree(store.why("docs", "a.txt").derived, "derived")["pages:a.txt/1.txt"]
    failed = store.why("labelled", "b.txt/2.txt").origin
    assert (failed.exists, failed.error[:17], list(tree(failed))) == (False, "ZeroDivisionError", ["pages:b.txt/2.txt"])


def test_why_resolves_after_a_rename_a_replace_and_a_collection(store, folder, built):
    folder.write({"a.txt": "x yy"})
    ma.build(built)
    first, second = (store.why("pages", f"a.txt/{n}.txt").origin.version for n in (1, 2))
    assert (first, second) == (1, 2)
    folder.move("a.txt", "c.txt")
    ma.build(built)
    gone = store.why("docs", "a.txt")
    assert [(each.version, each.change) for each in gone.history] == [(1, "added"), (2, "changed"), (3, "removed")]
    assert (gone.origin.exists, gone.derived) == (False, [])
    store.media_set("docs").restore(3)
    store.gc(keep_days=0, grace_hours=0)
    for path in store.table("labelled").dataframe()["path"]:
        source = store.why("labelled", path).origin.inputs[0].inputs[0]
        assert (source.set, source.path, source.exists) == ("docs", path.partition("/")[0], True)
    with pytest.raises(ma.NotFoundError, match="No kept version of 'docs' has 'nothing'"):
        store.why("docs", "nothing")


def test_the_commands_show_it(built, cli):
    shown = cli("why", "labelled", "a.txt/1.txt").out
    for line in "├─ from pages: a.txt/1.txt", "└─ looked up labels: x", "counts: letter", "└─ total, as a whole":
        assert line in shown
    assert json.loads(cli("why", "pages", "a.txt/1.txt", "--json").out)["origin"]["inputs"][0]["path"] == "a.txt"
    assert "pages 1, labels 1" in cli("log", "labelled").out


def test_history_names_the_git_commit_and_the_inputs_versions(store):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    for text in "12":
        upload(store, "m", {"a": text})
    ma.build(ma.map_rows("m", name="sizes", workers=1)(lambda item: {"n": item.size}))
    commit = subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()
    assert store.table("sizes").history()["git_commit", "inputs"].rows() == [(commit, [{"set": "m", "version": 2}])]


@pytest.fixture
def pets(store):
    with store.media_set("team/pets").write() as out:
        for name, age in {"=cmd": 1, "rex": 3, "tom": None}.items():
            out.put_media_item(name.encode(), name, metadata={"age": age} if age else None)
    with store.table("owners").write() as out:
        out.write_dataframe(pl.DataFrame({"pet": ["rex", "=cmd"], "tags": [["a"], []]}))


def test_sql_joins_sets_with_metadata_as_columns(store, pets, cli):
    query = 'select pet, age, tags from owners join "team/pets" p on p.path = pet order by age'
    assert store.sql(query).rows() == [("=cmd", 1, []), ("rex", 3, ["a"])]
    assert cli("sql", query, "--csv").out == 'pet,age,tags\n\'=cmd,1,[]\nrex,3,"[""a""]"\n'
    assert json.loads(cli("sql", query, "--json").out)[1] == {"pet": "rex", "age": 3, "tags": ["a"]}
    assert [row["path"] for row in json.loads(cli("ls", "team/pets", "--where", "age > 1", "--json").out)] == ["rex"]
    assert "rex" not in cli("ls", "owners", "--where", "pet like '=%'").out


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select * from pest", "The sets are owners, team/pets"),
        ("select pte from owners", "owners has pet, tags"),
        ("select from from", "cannot be run"),
        ("delete from owners", "cannot change a store"),
        ("/* select */ drop table owners", "cannot change a store"),
    ],
)
def test_a_bad_query_says_what_there_is(store, pets, query, message):
    with pytest.raises(ma.InvalidInputError, match=message):
        store.sql(query)
    assert len(store.table("owners")) == 2


def test_why_finds_the_row_that_a_lookup_by_another_column_gave_then(store):
    def write(codes):
        with store.table("codes").write(key="id") as out:
            out.write_dataframe(pl.DataFrame({"id": [1, 2], "code": codes}))

    write([2, 1])
    upload(store, "m", {"a": "1"})
    node = ma.map_rows("m", name="out", lookups={"by": ("codes", "code")}, workers=1)
    ma.build(node(lambda item, by: {"id": by[1]["id"]}))
    assert [len(store.why("codes", key).derived) for key in (1, 2)] == [0, 1]
    write([1, 2])
    assert [(each.path, each.version) for each in store.why("out", "a").origin.lookups] == [("2", 1)]
