"""After an edit to ordinary code, or to what it reads, the outputs are those of a build from scratch."""

import decimal
import json
import textwrap

import pytest

import media_assets as ma
from media_assets_tests.support import upload
from media_assets_tests.versioning.cases import COUNT, DO_NOT_COUNT
from media_assets_tests.versioning.edits import assert_counts, assert_does_not_count


@pytest.mark.parametrize("case", COUNT)
def test_an_edit_that_changes_results_recomputes_and_is_named(project, case, on_ray, request):
    if on_ray and case == "unset variable":
        request.applymarker(pytest.mark.xfail(reason="a computed name is learnt by a first call", strict=True))
    assert_counts(project, *COUNT[case])


@pytest.mark.parametrize("case", DO_NOT_COUNT)
def test_any_other_edit_costs_no_call(project, case):
    assert_does_not_count(project, *DO_NOT_COUNT[case])


FIND = """
    import pathlib, re
    def find(item):
        return {"found": re.findall(pathlib.Path(__file__).with_name("pattern").read_text(), item.read().decode())}
"""
TWINS = {
    "globals": """
        EMAIL, PHONE = regex.compile(r"\\S+@\\S+"), regex.compile(r"\\d+")
        emails = ma.map_rows("texts", name="emails")(lambda item: {"found": EMAIL.findall(item.read().decode())})
        phones = ma.map_rows("texts", name="phones")(lambda item: {"found": PHONE.findall(item.read().decode())})
    """,
    "closures": """
        def finder(name, text):
            pattern = regex.compile(text)
            return ma.map_rows("texts", name=name)(lambda item: {"found": pattern.findall(item.read().decode())})
        emails, phones = [finder(*each) for each in [("emails", r"\\S+@\\S+"), ("phones", r"\\d+")]]
    """,
    "modules": """
        import mail.find, phone.find
        emails = ma.map_rows("texts", name="emails")(mail.find.find)
        phones = ma.map_rows("texts", name="phones")(phone.find.find)
    """,
    "files": """
        def find(item, file):
            return {"found": regex.findall(open(file).read(), item.read().decode())}
        emails = ma.map_rows("texts", name="emails")(functools.partial(find, file="mail/pattern"))
        phones = ma.map_rows("texts", name="phones")(functools.partial(find, file="phone/pattern"))
    """,
}


@pytest.mark.parametrize("case", TWINS)
def test_functions_that_differ_only_in_what_they_reach_have_their_own_results(project, store, case):
    project.define(TWINS[case])
    project.write({"mail/pattern": r"\S+@\S+", "phone/pattern": r"\d+", "mail/find.py": FIND, "phone/find.py": FIND})
    pipeline = project.load()
    built = ma.build(pipeline.emails, pipeline.phones)
    assert [each.processed for each in built.values()] == [2, 2]
    assert store.table("emails").dataframe()["found"].to_list() == [["ann@example.org"], []]
    assert store.table("phones").dataframe()["found"].to_list() == [["555"], ["2"]]


def test_undoing_a_change_to_a_file_finds_the_earlier_results(project):
    project.define("def value(t): return open('p.txt').read()")
    for text, calls in [("a", 2), ("b", 2), ("a", 0), ("c", 2), ("b", 0)]:
        project.write({"p.txt": text})
        assert (project.build(), set(project.values().values())) == (calls, {text})


def test_a_first_read_recomputes_nothing_and_counts_from_then_on(project):
    project.define("def value(t): return open(t).read() if t == 'late' else t")
    project.write({"late": "one"})
    project.build()
    project.add({"c.txt": "late"})
    assert (project.build(), project.build()) == (1, 0)
    project.write({"late": "two"})
    assert project.build() == 3 and project.values() == project.from_scratch()


def test_a_branchs_results_from_another_prompt_never_reach_main(project, store):
    project.define("def value(t): return open('P'.lower()).read()")
    project.write({"p": "main's"})
    project.build()
    project.write({"p": "draft"})
    assert project.build(branch="draft", strategy="forced") == 2
    project.write({"p": "main's"})
    upload(store, "texts", {"renamed.txt": project.texts["a.txt"]}, delete=["a.txt"])
    assert project.build() == 0
    assert project.values() == {"b.txt": "main's", "renamed.txt": "main's"}


def test_results_of_a_build_that_stopped_do_not_outlive_what_they_read(project):
    project.define("def value(t): return open('P'.lower()).read() + {'2': ''}[t[0]]", "max_failures=0")
    project.write({"p": "one"})
    with pytest.raises(ma.BuildError, match="max_failures"):
        project.build()
    assert project.calls.take() == sorted(project.texts.values())
    project.write({"p": "two"})
    upload(project.store, "texts", delete=["a.txt"])
    assert (project.build(), project.values()) == (1, {"b.txt": "two"})


def test_a_reinstalled_package_of_ones_own_counts_with_its_data(project, monkeypatch):
    origin = json.dumps({"url": "file:///src/ours", "dir_info": {}})
    record = {"INSTALLER": "pip\n", "direct_url.json": origin, "RECORD": "ours/__init__.py,,", "METADATA": "Name: ours"}
    code = "from pathlib import Path\ndef word(): return Path(__file__).with_name('W'.lower()).read_text() * {}"
    site = "env/site-packages"
    project.write({f"{site}/ours-1.dist-info/{name}": text for name, text in record.items()})
    project.define("import ours\ndef value(t): return ours.word()")
    monkeypatch.syspath_prepend(project.folder / site)
    for times, word in [(1, "a"), (2, "a"), (2, "b")]:
        project.write({f"{site}/ours/__init__.py": code.format(times), f"{site}/ours/w": word})
        assert (project.build(), set(project.values().values())) == (2, {word * times})


AS_A_DIRECT_CALL = {
    "decimal": "decimal.getcontext().prec = 3\ndef value(t): return decimal.Decimal(1) / 3",
    "pydantic default": """
        class Form(pydantic.BaseModel):
            size: int = 1
        Form.model_fields["size"].default = 5
        Form.model_rebuild(force=True)
        def value(t): return Form().size
    """,
    "template": "T = jinja2.Template('{{ t | upper }}')\ndef value(t): return T.render(t=t)",
    "font": "F = ImageFont.load_default(size=20)\ndef value(t): return F.getlength(t)",
    "struct": "class S(msgspec.Struct):\n n: int = 1\nONE = S(2)\ndef value(t): return msgspec.json.encode([ONE, S()])",
    "timestamp": "STARTED = time.time_ns()\ndef value(t): return STARTED",
}


@pytest.mark.parametrize("case", AS_A_DIRECT_CALL)
def test_workers_give_what_a_direct_call_does(project, case):
    project.define(AS_A_DIRECT_CALL[case])
    with decimal.localcontext():
        ma.build((pipeline := project.load()).out)
        assert project.values() == {path: str(pipeline.value(text)) for path, text in project.texts.items()}
    assert len(project.calls.take()) == 2


LAZY = {
    "global": """
        _models = None
        def model():
            global _models
            if _models is None:
                _models = threading.Event()
            return _models
    """,
    "dict": "_models = {}\ndef model(name='a'): return _models.setdefault(name, threading.Event())",
    "attribute": """
        class Holder:
            def __init__(self):
                self._model = None
            def __call__(self):
                self._model = self._model or threading.Event()
                return self._model
        model = Holder()
    """,
    "flag": """
        _done, _local, _uses = False, threading.local(), 0
        def model():
            global _done, _uses
            if not _done:
                _local.model = threading.Event()
                _done = True
            _uses += 1
            return _local.model
    """,
    "cache": "model = functools.cache(lambda: threading.Event())",
}


@pytest.mark.parametrize("case", LAZY)
def test_a_lazy_model_that_was_loaded_between_two_builds_is_no_change(project, case):
    project.define(textwrap.dedent(LAZY[case]) + "\ndef value(t): return model().is_set()")
    ma.build((pipeline := project.load()).out)
    project.calls.take()
    pipeline.model()
    project.add({"c.txt": "c"})
    ma.build(pipeline.out)
    assert project.calls.take() == ["c"] and project.values() == project.from_scratch()


def test_an_accepted_version_goes_with_a_renamed_set(project, store):
    project.define("def value(t): return t")
    project.build()
    project.define("def value(t): return t + ''")
    assert ma.accept(project.load().out) == ["out"]
    project.define("def value(t): return t + ''", "name='renamed'")
    assert project.build() == 0
    assert dict(store.table("renamed").dataframe()["path", "value"].rows()) == project.texts


HELPER = """
    import dataclasses, functools, pydantic, threading
    SIZE, OPTIONS, STEPS, MIXED = 1, {"size": 0}, [], {"lock": threading.Lock(), "size": 0}
    class Form(pydantic.BaseModel):
        size: int = 0
    class Service:
        extra = 0
        def __init__(self): self.size, self.lock = 0, threading.Lock()
        def __call__(self): return 0
    def adder(amount): return lambda: amount
    def configure(size):
        global SIZE
        SIZE = size
    def padding(size=0): return size
    @functools.singledispatch
    def generic(value): return 0
    SERVICE, add = Service(), adder(0)
    def number():
        plain = SIZE + OPTIONS["size"] + sum(STEPS) + MIXED["size"] + padding() + add() + generic(0)
        return plain + Form().size + SERVICE.size + SERVICE.extra + SERVICE()
"""
FROM_OUTSIDE = {
    "helper.SIZE = 5": "SIZE",
    "helper.configure(5)": "SIZE",
    "helper.OPTIONS.update(size=4)": "OPTIONS",
    "helper.STEPS.append(4)": "STEPS",
    "helper.MIXED['size'] = 4": "MIXED",
    "helper.SERVICE.size = 4": "SERVICE",
    "helper.Service.extra = 4": "SERVICE",
    "helper.Service.__call__ = lambda self: 4": "SERVICE",
    "helper.padding = lambda: 4": "padding",
    "helper.padding.__defaults__ = (4,)": "padding",
    "helper.add = helper.adder(4)": "add",
    "helper.generic.register(int, lambda value: 4)": "generic",
    "helper.Form.model_fields['size'].default = 4; helper.Form.model_rebuild(force=True)": "Form",
}


@pytest.mark.parametrize("change", FROM_OUTSIDE)
def test_a_value_set_from_outside_is_refused_until_the_pipelines_file_sets_it(project, store, change):
    project.write({"helper.py": HELPER})
    project.define("import helper\ndef value(t): return helper.number()")
    exec(change, {"helper": (pipeline := project.load()).helper})
    with pytest.raises(ma.BuildError, match=rf"out: helper\.{FROM_OUTSIDE[change]} is not what .* top of the pipeline"):
        ma.build(pipeline.out)
    assert (project.calls.take(), store.table("out").exists()) == ([], False)

    project.define(f"import helper\n{change}\ndef value(t): return helper.number()")
    assert (project.build(), set(project.values().values())) == (2, {"5"})


def test_a_value_that_differs_on_each_import_for_an_unknown_reason_is_refused(project):
    project.define("PLACE = id(object())\ndef value(t): return PLACE")
    with pytest.raises(ma.BuildError, match=r"pipeline\.PLACE is not what .* differs on each import"):
        project.build()


def test_every_stage_of_a_batch_is_followed(project, store):
    project.define("""
        scores = ma.map_batches(
            "scores", "texts", workers=1,
            preprocess=lambda item: {"x": np.array([int(open("ONE".lower()).read())])},
            setup=lambda: int(open("TWO".lower()).read()),
            batchprocess=lambda batch, size: {"x": batch["x"] * size},
            postprocess=lambda result: {"n": int(result["x"][0]) * int(open("THREE".lower()).read())},
        )
    """)
    project.write(dict.fromkeys(("one", "two", "three"), "1"))
    for number, name in enumerate(("unread", "one", "two", "three")):
        project.write({name: "2"})
        assert ma.build(project.load().scores)["scores"].processed == 2
        assert store.table("scores").dataframe()["n"].to_list() == [2**number] * 2


def test_where_many_files_were_read_the_plan_suggests_lookups(project):
    project.define("def value(t): return [open(f'{n}.json').read() for n in range(30)]")
    project.write({f"{n}.json": "" for n in range(30)})
    project.build()
    project.write({"7.json": "7"})
    step = ma.plan(project.load().out).steps[-1]
    assert step.reason == "7.json changed" and "lookups=" in step.pending.note


def test_what_watches_a_workers_reads_passes_for_the_built_ins(project):
    project.define("""
        import inspect
        class Files:
            opener = open
        def value(t):
            is_unbound = Files().opener(__file__).name == __file__
            return inspect.isbuiltin(os.fspath), is_unbound, pickle.loads(pickle.dumps(os.stat))(".") == os.stat(".")
    """)
    assert (project.build(), set(project.values().values())) == (2, {"(True, True, True)"})
