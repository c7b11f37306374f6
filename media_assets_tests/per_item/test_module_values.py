"""Workers import a helper module afresh, and must still compute with the values that were fingerprinted."""

import functools
import importlib
import subprocess
import sys
import textwrap
import threading
import uuid

import numpy
import pytest

import media_assets as ma
from media_assets_tests.support import upload


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def load(source, name=None):
        names.append(name or f"helper_{uuid.uuid4().hex}")
        (tmp_path / f"{names[-1]}.py").write_text(textwrap.dedent(source))
        importlib.invalidate_caches()
        return importlib.import_module(names[-1])

    yield load
    for name in names:
        del sys.modules[name]


@pytest.fixture
def built(store, calls):
    """Builds a table of what `value()` gives in a worker. Returns that, and the number of calls."""
    upload(store, "texts", {"a": "a"})

    def built(value, **options):
        @ma.map_rows("texts", workers=1, **options)
        def out(item, *state):
            calls.note(item.path)
            return {"n": value()}

        ma.build(out)
        return store.table("out").dataframe()["n"].item(), len(calls.take())

    return built


HELPER = """
    import collections, dataclasses, enum, functools, logging, re, threading
    import pydantic

    SIZE, OPTIONS, STEPS, KINDS = 1, {"size": 0}, [], {"a", "b"}
    LOCK, LOG, PATTERN = threading.Lock(), logging.getLogger("helper"), re.compile("a")
    MIXED = {"lock": threading.Lock(), "inner": {"size": 0}}
    UNSET = object()
    LIMIT = 0

    class Mode(enum.Enum):
        SLOW, FAST = 0, 4

    @dataclasses.dataclass(frozen=True)
    class Shape:
        size: int = 0

    class Form(pydantic.BaseModel):
        size: int = 0

    class Service:
        extra = 0

        def __init__(self):
            self.size, self.lock = 0, threading.Lock()

        @staticmethod
        def bonus():
            return 0

    def adder(amount):
        return lambda: amount

    def configure(size):
        global SIZE
        SIZE = size

    def zero():
        return 0

    def padding(size=0):
        return size

    @functools.cache
    def margin():
        return 0

    MODE, SHAPE, FORM, SERVICE, add = Mode.SLOW, Shape(), Form(), Service(), adder(0)
    SPARE, BY_NAME = SERVICE, {"zero": zero}

    def number():
        with LOCK, MIXED["lock"], SERVICE.lock:
            LOG.debug(PATTERN.pattern)
            plain = BY_NAME["zero"]() + SIZE + OPTIONS["size"] + sum(STEPS) + len(KINDS) - 2 + MIXED["inner"]["size"]
            objects = MODE.value + SHAPE.size + FORM.size + SERVICE.size + SERVICE.extra + SERVICE.bonus()
            return plain + objects + add() + padding() + margin() + 4 * (LIMIT is UNSET) + 100 * (SPARE is not SERVICE)
"""


def _wrap(helper):
    padding = helper.padding
    helper.padding = functools.wraps(padding)(lambda: padding() + 4)


CHANGES = {
    "assigned": lambda helper: setattr(helper, "SIZE", 5),
    "configured": lambda helper: helper.configure(5),
    "dict": lambda helper: helper.OPTIONS.update(size=4),
    "list": lambda helper: helper.STEPS.append(4),
    "set": lambda helper: helper.KINDS.update("cdef"),
    "beside a lock": lambda helper: helper.MIXED["inner"].update(size=4),
    "enum": lambda helper: setattr(helper, "MODE", helper.Mode.FAST),
    "dataclass": lambda helper: setattr(helper, "SHAPE", helper.Shape(4)),
    "pydantic": lambda helper: setattr(helper.FORM, "size", 4),
    "attribute": lambda helper: setattr(helper.SERVICE, "size", 4),
    "class attribute": lambda helper: setattr(helper.Service, "extra", 4),
    "method": lambda helper: setattr(helper.Service, "bonus", staticmethod(lambda: 4)),
    "function": lambda helper: setattr(helper, "margin", lambda: 4),
    "wrapped function": _wrap,
    "wrapped in a dict": lambda helper: helper.BY_NAME.update(zero=functools.wraps(helper.zero)(lambda: 4)),
    "default": lambda helper: setattr(helper.padding, "__defaults__", (4,)),
    "closure": lambda helper: setattr(helper, "add", helper.adder(4)),
    "sentinel": lambda helper: setattr(helper, "LIMIT", helper.UNSET),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_from_outside_reaches_the_workers(load, built, change):
    helper = load(HELPER)
    CHANGES[change](helper)
    assert built(lambda: helper.number()) == (5, 1)
    assert built(lambda: helper.number()) == (5, 0)


def test_each_value_has_its_own_results(load, built):
    helper = load(HELPER)
    number = helper.number
    assert built(number) == (1, 1)
    helper.SIZE = 5
    assert built(number) == (5, 1)
    helper.SIZE = 1
    assert built(number) == (1, 0)


def test_every_stage_of_a_batch_has_the_value(load, store):
    helper = load("SIZE = 1")
    helper.SIZE = 5
    upload(store, "texts", {"a": "a"})
    out = ma.map_batches(
        "out",
        "texts",
        preprocess=lambda item: {"x": numpy.array([helper.SIZE])},
        setup=lambda: helper.SIZE,
        batchprocess=lambda batch, size: {"x": batch["x"] * size},
        postprocess=lambda result: {"n": int(result["x"][0]) * helper.SIZE},
        workers=1,
    )
    ma.build(out)
    assert store.table("out").dataframe()["n"].item() == 125


def test_a_module_that_the_function_imports_is_not_imported_sooner(load, built):
    load("SIZE = 1", "late_helper").SIZE = 5

    def value():
        was_loaded = "late_helper" in sys.modules
        import late_helper

        return late_helper.SIZE + 100 * was_loaded

    assert built(value) == (5, 1)


def test_a_module_that_the_function_imports_is_refused_at_that_import(load, built, calls):
    load("CLIENT = None", "late_helper").CLIENT = threading.Lock()

    def value():
        import late_helper

        calls.note("computed")
        return bool(late_helper.CLIENT)

    with pytest.raises(ma.BuildError, match=r"late_helper\.CLIENT is not what importing"):
        built(value)
    assert "computed" not in calls.take()


def test_a_function_that_is_sent_by_name_has_its_modules_values(load, store):
    pipeline = load("""
        import threading
        import media_assets as ma
        LOCK, SIZE = threading.Lock(), 1

        @ma.map_rows("texts", workers=1)
        def out(item):
            with LOCK:
                return {"n": SIZE}
    """)
    pipeline.SIZE = 5
    upload(store, "texts", {"a": "a"})
    ma.build(pipeline.out)
    assert store.table("out").dataframe()["n"].item() == 5


LAZY = {
    "global": """
        _ready, _name, _model = False, None, None
        def model():
            global _ready, _name, _model
            if _name is None:
                _ready, _name, _model = True, "a", threading.Lock()
            return _model
    """,
    "dict": """
        _models = {}
        def model(name="a"):
            if name not in _models:
                _models[name.lower()] = threading.Lock()
            return _models[name]
    """,
    "attribute": """
        class Holder:
            def __init__(self):
                self._model = None
            def __call__(self):
                self._model = self._model or threading.Lock()
                return self._model
        model = Holder()
    """,
    "flag": """
        _done, _local = False, threading.local()
        def model():
            global _done
            if not _done:
                _local.model = threading.Lock()
                _done = True
            return _local.model
    """,
    "flag beside a counter": """
        _done, _local, _uses = False, threading.local(), 0
        def model():
            global _done, _uses
            if not _done:
                _local.model = threading.Lock()
                _done = True
            _uses += 1
            return _local.model
    """,
    "cache": "model = functools.cache(lambda: threading.Lock())",
}


@pytest.mark.parametrize("kind", LAZY)
def test_a_worker_loads_its_own_lazy_model(load, built, kind):
    helper = load(f"import functools, threading\nSIZE = 1\n{textwrap.dedent(LAZY[kind])}")
    helper.model()
    helper.SIZE = 5
    assert built(lambda: helper.SIZE + helper.model().locked()) == (5, 1)


ONCE = """
    LABELS, _loaded = [], False

    def labels():
        global _loaded
        if not _loaded:
            LABELS.extend([1, 4])
            _loaded = True
        return LABELS

    class Scaler:
        def __init__(self):
            self.mean, self.is_fitted, self.is_on = 0, False, False

        def fit(self, mean):
            if not self.is_fitted:
                self.mean = float(mean)
                self.is_fitted = True

        def enable(self):
            if not self.is_on:
                self.is_on = True

    SCALER = Scaler()
"""


def test_what_was_loaded_once_is_not_loaded_again_on_top(load, built):
    helper = load(ONCE)
    helper.labels()
    assert built(lambda: sum(helper.labels())) == (5, 1)


def test_a_flag_goes_with_what_was_set_beside_it(load, built):
    helper = load(ONCE)
    helper.SCALER.fit(5)
    assert built(lambda: helper.SCALER.mean * helper.SCALER.is_fitted) == (5, 1)


def test_a_switch_is_not_taken_for_a_flag(load, built):
    helper = load(ONCE)
    helper.SCALER.enable()
    assert built(lambda: helper.SCALER.is_on) == (True, 1)


def test_a_replaced_object_keeps_nothing_of_the_imported_one(load, built):
    helper = load("""
        import functools, pydantic

        class Form(pydantic.BaseModel):
            side: int = 1

            @functools.cached_property
            def area(self):
                return self.side**2

        FORM = Form()
        AREA = FORM.area
    """)
    helper.FORM = helper.Form(side=2)
    assert built(lambda: helper.FORM.area + len(helper.FORM.model_dump(exclude_unset=True))) == (5, 1)


def test_two_modules_still_share_a_changed_value(load, built):
    config = load("OPTIONS = {'size': 0}\ndef grow(): OPTIONS['size'] += 1")
    helper = load(f"from {config.__name__} import OPTIONS")
    config.OPTIONS["size"] = 4
    assert built(lambda: helper.OPTIONS["size"], setup=lambda: config.grow()) == (5, 1)


def test_settings_in_a_namespace_count_beside_a_live_object(load, built):
    helper = load("import threading, types\nOPTIONS = types.SimpleNamespace(size=1, lock=threading.Lock())")
    assert built(lambda: helper.OPTIONS.size) == (1, 1)
    helper.OPTIONS.size = 5
    assert built(lambda: helper.OPTIONS.size) == (5, 1)


def test_a_generic_function_that_has_been_called_is_not_refused(load, built):
    helper = load("import functools\n@functools.singledispatch\ndef number(value): return 5")
    assert built(lambda: helper.number(0)) == (helper.number(0), 1)
    assert built(lambda: helper.number(0) + 1) == (6, 1)


def test_a_generic_function_that_was_extended_from_outside_is_refused(load, built):
    helper = load("import functools\n@functools.singledispatch\ndef number(value): return 1")
    helper.number.register(int, lambda value: 5)
    with pytest.raises(ma.BuildError, match=r"\.number is not what importing"):
        built(lambda: helper.number(0))


DEFAULTS = {
    "context manager": """
        @contextlib.contextmanager
        def run(started=time.time_ns()):
            yield started
        def number():
            with run() as started:
                return started
    """,
    "named tuple": """
        class Run(typing.NamedTuple):
            started: int = time.time_ns()
        def number():
            return Run().started
    """,
}


@pytest.mark.parametrize("kind", DEFAULTS)
def test_a_default_is_the_fingerprinted_one(load, built, kind):
    helper = load(f"import contextlib, time, typing\n{textwrap.dedent(DEFAULTS[kind])}")
    assert built(lambda: helper.number()) == (helper.number(), 1)


def test_a_patched_special_method_reaches_the_workers(load, built):
    helper = load("class Model:\n    def __call__(self): return 1")
    helper.Model.__call__ = lambda self: 5
    assert built(lambda: helper.Model()()) == (5, 1)


def test_a_timestamp_is_the_fingerprinted_one_but_a_scratch_folder_is_not_shared(load, built):
    helper = load("""
        import tempfile, time
        STARTED, SCRATCH = time.time_ns(), tempfile.TemporaryDirectory(prefix="work")
        FILE = SCRATCH.name + "/in.wav"
    """)
    with helper.SCRATCH:
        assert built(lambda: helper.STARTED * helper.FILE.startswith(helper.SCRATCH.name)) == (helper.STARTED, 1)


def test_a_large_value_is_sent(load, built):
    helper = load("import numpy\nTABLE = numpy.zeros((1500, 2000), order='F')")
    assert built(lambda: helper.TABLE[1, 2]) == (0, 1)
    helper.TABLE[1, 2] = 5
    assert built(lambda: helper.TABLE[1, 2]) == (5, 1)


def test_a_value_that_cannot_be_sent_is_refused_until_setup_sets_it(load, built, store, calls):
    helper = load("CLIENT = None\ndef number():\n    return 5 if CLIENT else 1")
    helper.CLIENT = threading.Lock()
    with pytest.raises(ma.BuildError, match=r"helper_\w+\.CLIENT is not what importing .* cannot pickle .* setup="):
        built(helper.number)
    assert (calls.take(), store.table("out").exists()) == ([], False)
    assert built(helper.number, setup=lambda: _connect(helper)) == (5, 1)


def _connect(helper):
    helper.CLIENT = threading.Lock()


def test_an_untouched_helper_costs_a_worker_no_heavy_import(load, built):
    helper, heavy = load(HELPER), {"polars", "dagster", "media_assets.transforms.fingerprint"}
    assert built(lambda: helper.number() + len(heavy & sys.modules.keys())) == (1, 1)


@pytest.mark.parametrize(
    ("edit", "printed"), [("helper.SIZE = 5", "5"), ("file.write_text(text.replace('* 1', '* 10'))", "was edited")]
)
def test_a_new_helper_that_is_imported_before_this_package(store, edit, printed):
    upload(store, "texts", {"a": "a"})
    script = f"""
        import pathlib
        file, text = pathlib.Path("helper.py"), "SIZE = 1\\ndef number(): return SIZE * 1"
        file.write_text(text)
        import helper
        import media_assets as ma
        {edit}
        try:
            ma.build(ma.map_rows("texts", name="out", workers=1)(lambda item: {{"n": helper.number()}}))
            print(ma.Store().table("out").dataframe()["n"].item())
        except ma.BuildError as error:
            print(error)
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == printed or f"helper.py {printed}" in done.stdout
