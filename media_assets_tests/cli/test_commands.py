import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import contents, files_under, upload

PIPELINE = """
import os
import media_assets as ma

@ma.map_rows("texts")
def numbers(item):
    return {"number": int(item.read()) if not os.path.exists("mended") else 0}
"""


def test_files_go_in_and_come_out_and_every_change_can_be_undone(cli, store, folder):
    folder.write({"a.txt": "a", "deep/b [1].txt": "b", ".hidden": "no"})
    assert "2 added" in cli("put", "texts", folder.root).out
    cli("put", "texts", "-", "--as", "raw.bin", "--prefix", "in/", stdin=b"\0\xff")
    assert cli("cat", "texts", "in/raw.bin").data == b"\0\xff"
    assert "2 removed" in cli("rm", "texts", "deep/b [1].txt", "in/raw.bin").out
    assert [row["path"] for row in json.loads(cli("ls", "texts", "--json").out)] == ["a.txt"]
    assert "b [1].txt" in cli("ls", "texts", "*.txt", "--version", 2).out
    assert cli("cat", "texts", "deep/b [1].txt", "--version", 1).out == "b"
    assert json.loads(cli("diff", "texts", 1, 2, "--json").out) == [{"path": "in/raw.bin", "change": "added"}]
    assert cli("diff", "texts").out.count("removed") == 2
    cli("restore", "texts", 1)
    assert contents(store, "texts") == {"a.txt": "a", "deep/b [1].txt": "b"}
    assert [commit["total"] for commit in json.loads(cli("log", "texts", "--json").out)] == [2, 1, 3, 2]
    cli("rm", "texts", "--glob", "deep/*")
    cli("put", "texts", folder.root / ".hidden", "--replace")
    (row,) = json.loads(cli("status", "--json").out)
    assert (row["set"], row["total"], row["version"]) == ("texts", 1, 6)


def test_branches_are_forked_compared_and_deleted(cli, store):
    upload(store, "texts", {"a.txt": "a"})
    cli("branch", "trial")
    cli("rm", "texts", "a.txt", "--branch", "trial")
    assert cli("branch").out == "* main\n  trial\n"
    assert "removed" in cli("diff", "texts", "--branch", "trial", "--against", "main").out
    assert "Did you mean 'trial'" in cli("ls", "texts", "--branch", "trail").err
    cli("branch", "trial", "--delete")
    assert json.loads(cli("branch", "--json").out) == ["main"]
    assert contents(store, "texts") == {"a.txt": "a"}


def test_a_table_lists_its_first_rows_and_any_value_as_json(cli, store):
    with store.table("rows").write() as out:
        out.write_dataframe(pl.DataFrame({"n": range(30), "raw": b"\xff", "x": float("nan"), "v": [[1.5]] * 30}))
    assert "first 20" in cli("ls", "rows").err
    assert json.loads(cli("ls", "rows", "--json").out)[29] == {"n": 29, "raw": "/w==", "x": None, "v": [1.5]}
    assert "is a table" in cli("cat", "rows", "a", code=1).err
    assert "no `path` column" in cli("ls", "rows", "*.jpg", code=1).err


@pytest.mark.parametrize("others", [0, 600])
def test_names_are_never_markup_or_terminal_codes(cli, store, others):
    upload(store, "texts", {"[bold]\x1b[2J\nx.txt": "a"} | {f"{number}.txt": "" for number in range(others)})
    assert r"[bold]\x1b[2J\nx.txt" in cli("ls", "texts").out


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("ls txets", 1, "Did you mean 'texts'"),
        ("failures txets", 1, "Did you mean 'texts'"),
        ("cat texts a.tx", 1, "Did you mean 'a.txt'"),
        ("rm texts a.txt b.txt", 1, "no item at 'b.txt'"),
        ("rm texts --glob *.pdf", 1, "nothing was deleted"),
        ("restore texts 7", 1, "no version 7"),
        ("status --store nowhere", 1, "There is no store"),
        ("put texts - --as ../up", 1, "cannot be an item's path"),
        ("put texts media --replace", 1, "no files to put"),
        ("put texts missing.txt", 2, "does not exist"),
        ("put texts -", 2, "--as"),
        ("branch new --from typo", 1, "no branch 'typo'"),
        ("export texts out --branch trial", 1, "{branch}"),
        ("export texts out/{branch} --branch trail", 1, "no branch 'trail'"),
        ("gallery texts --branch trail", 1, "Did you mean 'trial'"),
        ("gallery texts .", 1, "is not a gallery"),
        ("drop txets --yes", 1, "Did you mean 'texts'"),
        ("drop texts --yes --branch trail", 1, "no branch 'trail'"),
        ("drop texts", 1, "Aborted"),
        ("stauts", 2, "status"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(cli, store, folder, arguments, code, message):
    upload(store, "texts", {"a.txt": "a"})
    store.fork("trial")
    before = files_under(".")
    assert message in cli(*arguments.split(), code=code).err
    assert files_under(".") == before


def test_an_error_in_the_pipeline_shows_only_the_users_lines(cli):
    Path("pipeline.py").write_text("import media_assets as ma\n\nma.folder_source(nam)\n")
    shown = cli("build", code=1).err
    assert "line 3" in shown and "NameError" in shown
    assert shown.count("File ") == 1
    Path("pipeline.py").write_text("from . import helpers\n")
    assert "-m package.pipeline" in cli("build", code=1).err


def test_preview_then_failures_then_retry(cli, store):
    Path("pipeline.py").write_text(PIPELINE)
    upload(store, "texts", {"a.txt": "12", "b.txt": "many"})
    before = files_under(store.url)
    shown = cli("preview", "numbers", "--gallery", "look").out
    assert "number: 12" in shown and "int(item.read())" in shown and "A full build of 2 items" in shown
    assert "b.txt" in Path("look/index.html").read_text()
    tried = json.loads(cli("preview", "numbers", "--glob", "b.*", "--json", code=1).out)
    assert [row["path"] for row in (*tried["inputs"], *tried["failures"])] == ["b.txt", "b.txt"]
    assert files_under(store.url) == before

    cli("build")
    assert [(row["set"], row["path"]) for row in json.loads(cli("failures", "--json").out)] == [("numbers", "b.txt")]
    assert "int(item.read())" in cli("failures", "numbers", "--traceback", "--check", code=1).out
    Path("mended").touch()
    cli("retry", "numbers")
    assert cli("failures", "--check").out == "No item has failed.\n"


def test_status_marks_what_the_pipeline_no_longer_builds_until_it_is_dropped(cli, store):
    def marked():
        return [row["set"] for row in json.loads(cli("status", "--json").out) if row["no_longer_built"]]

    upload(store, "texts", {"a.txt": "12"})
    upload(store, "by_hand", {"a.txt": "a"})
    Path("pipeline.py").write_text(PIPELINE + 'site = ma.folder_export("site", numbers, "site")')
    cli("build")
    assert marked() == []
    Path("pipeline.py").write_text(PIPELINE.replace("numbers", "renamed"))
    assert marked() == ["numbers"]
    assert "no longer builds numbers, site" in cli("status").out
    assert "built again or dropped: site" in cli("drop", "numbers", stdin=b"y\n").out
    cli("drop", "site", "--yes")
    assert "no longer" not in cli("status").out and set(store.sets()) == {"texts", "by_hand"}
    Path("pipeline.py").write_text("broken(")
    assert "cannot be loaded" in cli("status").err


def test_an_export_writes_only_what_changed(cli, store):
    upload(store, "texts", {"a.txt": "a", "b.txt": "b"})
    assert "2 written, 0 deleted" in cli("export", "texts", "out").out
    upload(store, "texts", delete=["a.txt"])
    assert "0 written, 1 deleted" in cli("export", "texts", "out").out
    assert [file.name for file in Path("out").glob("*.txt")] == ["b.txt"]


def test_an_export_from_another_store_empties_a_folder_only_once_confirmed(cli, store):
    upload(store, "texts", {"a.txt": "a"})
    cli("export", "texts", "out")
    upload(ma.Store("trial"), "texts")
    assert "--confirm-delete" in cli("export", "texts", "out", "--store", "trial", code=1).err
    assert "1 deleted" in cli("export", "texts", "out", "--store", "trial", "--confirm-delete").out


def test_reading_the_store_imports_neither_dagster_nor_a_decoder(store):
    upload(store, "texts", {"a.txt": "a"})
    script = """
import sys
from media_assets.cli.main import app
for arguments in ("status", "ls texts *.txt", "cat texts a.txt", "log texts", "diff texts", "failures", "branch"):
    app(arguments.split(), standalone_mode=False)
heavy = {"dagster", "PIL", "pypdfium2", "av", "s3fs", "httpx", "jinja2"} & set(sys.modules)
assert not heavy, heavy
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_init_makes_a_project_whose_tests_pass_and_overwrites_nothing(cli):
    Path("mine").mkdir()
    Path("mine/.gitignore").write_text("my own\n")
    assert "Kept mine/.gitignore" in cli("init", "mine").out
    assert Path("mine/.gitignore").read_text() == "my own\n"
    assert "exists already" in cli("init", "mine", code=1).err
    assert "python -m pytest" in Path("mine/.github/workflows/test.yml").read_text()
    tested = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="mine", capture_output=True, text=True)
    assert "2 passed" in tested.stdout, tested.stdout
