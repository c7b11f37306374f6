"""Versions of whole-set transforms, and of code in scripts and notebooks."""

import builtins
import os
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell

import media_assets as ma
from media_assets_tests.support import command
from media_assets_tests.versioning.cases import COUNT, DO_NOT_COUNT
from media_assets_tests.versioning.edits import apply, assert_counts, assert_does_not_count
from media_assets_tests.versioning.project import HEAD, PER_ITEM, WHOLE

BUILDS = "if __name__ == '__main__':\n    ma.build(out)"


@pytest.mark.parametrize("case", [name for name in COUNT if name != "file in setup"])
def test_an_edit_reruns_a_whole_set_transform(project, case):
    assert_counts(project, *COUNT[case], WHOLE)


@pytest.mark.parametrize("case", DO_NOT_COUNT)
def test_any_other_edit_does_not(project, case):
    assert_does_not_count(project, *DO_NOT_COUNT[case], WHOLE)


def test_a_build_leaves_the_process_as_it_found_it(project):
    before = builtins.open, os.stat, os.path.join, type(os.environ), [*sys.meta_path]
    project.define("def value(t): raise ValueError", transform=WHOLE)
    with pytest.raises(ma.BuildError, match="ValueError"):
        project.build()
    assert before == (builtins.open, os.stat, os.path.join, type(os.environ), sys.meta_path)


@pytest.mark.parametrize("case", ["pattern", "pickle at import", "file in a call", "library's setting"])
def test_an_edit_recomputes_a_script(project, case):
    for side in (0, 1):
        apply(project, *COUNT[case][:2], side, tail=BUILDS)
        assert project.run("pipeline.py") == 2
    assert project.values() == project.from_scratch()
    assert project.build() == 0  # the same file, imported


@pytest.mark.parametrize("case", ["temporary folder", "timestamp", "order of a set", "key in settings"])
def test_a_script_that_is_run_again_makes_no_call(project, case):
    for side, calls in [(0, 2), (1, 0)]:
        apply(project, *DO_NOT_COUNT[case], side, tail=BUILDS)
        assert project.run("pipeline.py", PYTHONHASHSEED=str(side)) == calls
    assert project.values() == project.from_scratch()


def test_a_scripts_arguments_count_through_what_they_make(project):
    project.define("import sys\nP = regex.compile(sys.argv[1])\ndef value(t): return P.findall(t)", tail=BUILDS)
    assert [project.run("pipeline.py", pattern) for pattern in ("a", "a", "5")] == [2, 0, 2]
    assert project.values()["a.txt"] == "['5', '5', '5']"


def test_a_scripts_struct_keeps_its_fields(project):
    project.define("class S(msgspec.Struct):\n n: int = 1\n def twice(s): return 2 * s.n\nONE = S(2)\n"
                   "def value(t): return ONE.twice(), S()", tail=BUILDS)  # fmt: skip
    assert (project.run("pipeline.py"), project.values()["a.txt"]) == (2, "(4, S(n=1))")


def test_a_script_that_replaces_an_object_in_a_module_is_refused(project):
    project.define("P = regex.compile('a')\ndef value(t): return P.findall(t)")
    project.write(
        {"run.py": "import regex, pipeline\npipeline.P = regex.compile('b')\npipeline.ma.build(pipeline.out)"}
    )
    with pytest.raises(AssertionError, match=r"pipeline\.P is not what"):
        project.run("run.py")


def test_dagster_the_command_line_and_python_agree(project):
    apply(project, *COUNT["client"][:2], 0, tail="defs = ma.to_definitions(out)")
    command("dagster", "asset", "materialize", "--select", "*", "-f", "pipeline.py")
    assert len(project.calls.take()) == 2
    assert "Nothing to do" in command("media-assets", "build", "-f", "pipeline.py").stdout
    apply(project, *COUNT["client"][:2], 1, tail="defs = ma.to_definitions(out)")
    assert "out: C changed" in command("media-assets", "build", "-f", "pipeline.py").stdout
    assert len(project.calls.take()) == 2 and project.build() == 0


@pytest.fixture
def cell(monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", os.path.abspath("ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell()
    yield lambda text: shell.run_cell(text, store_history=True).raise_error()
    shell.atexit_operations()


def test_a_notebook_follows_its_cells(project, cell):
    def built():
        cell("ma.build(out)")
        return len(project.calls.take()), project.values()["b.txt"]

    cell(HEAD + "import regex\nP = regex.compile('a')\nSTARTED = time.time()")
    cell("def value(t): return STARTED and P.findall(t)")
    cell(PER_ITEM.format(calls=project.calls.file, options=""))
    assert built() == (2, "['a', 'a']")
    cell("P.findall('trying it out')")
    cell("STARTED = time.time()")
    cell("def value(t):\n    # the same\n    return STARTED and P.findall(t)")
    assert built() == (0, "['a', 'a']")
    with pytest.raises(ZeroDivisionError):
        cell("1 / 0\nP = regex.compile('b')")
    assert built() == (0, "['a', 'a']")
    cell("P = regex.compile('b')")
    assert built() == (2, "['b', 'b']")
