import functools
import importlib
import importlib.metadata
import json
import os
import re
import subprocess
import sys
import textwrap
import threading
from pathlib import Path
from types import ModuleType

import pytest

from media_assets.errors import DefinitionError
from media_assets.versioning.code import Code
from media_assets_tests.support import REPOSITORY
from media_assets_tests.versioning.project import edited

IMPORTS = (
    "import array, collections, dataclasses, datetime, decimal, enum, functools, logging, operator, re, string\n"
    "import struct, threading, types, typing\n"
    "from pathlib import Path\n"
)
LIBRARIES = {
    "np.": "import numpy as np\n",
    "pl.": "import polars as pl\n",
    "pydantic.": "import pydantic\n",
    "Image": "from PIL import Image, ImageFilter\n",
}


def fingerprint(*values, depends_on=()):
    return Code("out", values or [None], depends_on=depends_on).label()


def with_imports(source):
    return IMPORTS + "".join(line for name, line in LIBRARIES.items() if name in source) + source


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import a module from a new copy of a project, forgetting the copy before."""
    copies = []
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] in ("job", "helpers", "pkg", "vendor")]:
            del sys.modules[name]

    def load(files, module="job", under=""):
        forget()
        copies.append(tmp_path / f"copy{len(copies)}")
        write(copies[-1] / under, files)
        sys.path.insert(0, str(copies[-1] / under))
        return importlib.import_module(module)

    yield load
    forget()


@pytest.fixture
def changes(load):
    """Whether the edit in a project changes the fingerprint of its `f`."""

    def changes(files, **where):
        files = {"job.py": with_imports(files)} if isinstance(files, str) else files
        before, again, after = (
            fingerprint(load({name: edited(text)[side] for name, text in files.items()}, **where).f)
            for side in (0, 0, 1)
        )
        assert before == again
        return before != after

    return changes


def python(*arguments, cwd, seed=0):
    env = {**os.environ, "PYTHONHASHSEED": str(seed), "PYTHONPATH": str(REPOSITORY)}
    return subprocess.check_output([sys.executable, *arguments], cwd=cwd, env=env, text=True).strip()


DECORATOR = "def deco(g):\n @functools.wraps(g)\n def wrapper(x): return g(x) + {}\n return wrapper\n"


@pytest.mark.parametrize(
    "source",
    [
        "def f(x): return x + «1|2»",
        "def f(x): return x «+|-» 1",
        "def f(x): return x «<|<=» 1",
        "def f(x): return «1|1.0»",
        "def f(x): return x.«width|height»",
        "def f(x): return «min|max»(x)",
        "def f(x): return x.save(«quality|level»=1)",
        "def f(x): return f'{x«!r|!s»}'",
        "def f(«a, b|b, a»): return a - b",
        "def f(«*|**»a): return a",
        "«|async »def f(x): return x",
        "def f(x): return 1 if «|not »x else 2",
        "def f(x): return 1 if x is «|not »None else 2",
        "def f(x): return x.a «and|or» x.b or x.c",
        "def f(x):\n for y in x:\n  if y: «break|continue»\n  y.go()",
        "def f(x):\n if x:\n  x.a()\n« |» x.b()",
        "def f(x):\n «x.a()\n try:|try:\n  x.a()»\n  x.b()\n except OSError: pass",
        "def f(x):\n try: x()\n except «OSError|ValueError»: pass",
        "def f(x):\n while True: «pass|x()»",
        "def f(x, size=«1|2»): return size",
        "def f(x, *, size=«1|2»): return size",
        "def g(): return «1|2»\ndef f(x, h=g): return h()",
        "def f(x): return g()\ndef g(): return h()\ndef h(): return «f|g»()",
        "def a(): return 1\ndef b(): return 2\ndef f(): return «a() - b()|b() - a()»",
        "N = «1|2»\ndef f(x): return [[N for _ in y] for y in x]",
        "N = «1|2»\ndef f(x):\n def g(): return lambda: N\n return g",
        "def f(x):\n def g(y: int = «1|2», *, z: int = 3) -> int: return x + y\n return g",
        "def f(x):\n def g(y: int = 1, *, z: int = «3|4») -> int: return y\n return g",
        "N = «1|2»\ndef f(x):\n class C: size = N\n return C",
        "def make(n): return lambda x: x + n\nf = make(«1|2»)",
        "def make(n): return lambda x: [n for _ in x]\nf = make(«1|2»)",
        "f = [lambda: 1, lambda: 2][«0|1»]",
        "def f(): return f.size\nf.size = «1|2»",
        DECORATOR.format("«1|2»") + "@deco\ndef f(x): return x",
        DECORATOR.format(1) + "@deco\ndef f(x): return «1|2»",
        "class D:\n def __init__(s, g): functools.update_wrapper(s, g)\n def __call__(s): «1|s()»\n@D\ndef f(): pass",
        "@functools.cache\ndef g(): return «1|2»\ndef f(): return g()",
        "import contextlib\n@contextlib.contextmanager\ndef g(): yield «1|2»\ndef f(): return g()",
        "@functools.singledispatch\ndef f(x): pass\n@f.register\ndef _(x: int): return «1|2»",
        "def g(x, n): return n\nf = functools.partial(g, n=«1|2»)",
        "def g(x, n): return «n|x»\nf = functools.partial(g, 1)",
        "class C:\n def __init__(s, n): s.n = n\n def m(s): return s.n\nf = C(«1|2»).m",
        "class C:\n def a(s): return 1\n def b(s): return 2\nf = C().«a|b»",
        "class C:\n def __call__(s): return s.m()\n def m(s): return «1|2»\nf = C()",
        "class C:\n __slots__ = ['n']\n def __call__(s): return s.n\nf = C()\nf.n = «1|2»",
        "def f(x):\n class C:\n  «|'Doc.'\n  »n = 1\n return C",
        "class C:\n «|'Doc.'\n »def m(s): pass\ndef f(): return C",
        "class B:\n N = «1|2»\nclass C(B): pass\ndef f(): return C.N",
        *(
            f"class C:\n @{kind}\n def m(s): return «1|2»\ndef f(): return C().m"
            for kind in ("property", "staticmethod", "classmethod", "functools.cached_property")
        ),
        "@dataclasses.dataclass\nclass C:\n n: int = «1|2»\ndef f(): return C()",
        "@dataclasses.dataclass\nclass C:\n n: «int|float»\ndef f(): return C(1)",
        "@dataclasses.dataclass\nclass C:\n n: int = dataclasses.field(default_factory=lambda: «1|2»)\nf = C",
        "@dataclasses.dataclass\nclass C:\n d: 'D'\nclass D:\n n = «1|2»\nf = C",
        "class C(typing.NamedTuple):\n n: int = «1|2»\ndef f(): return C()",
        "class E(enum.Enum):\n A = «1|2»\ndef f(): return E.A.value",
        "class E(enum.Enum):\n «A = 1; B = 2|B = 2; A = 1»\ndef f(): return list(E)",
        "class M(pydantic.BaseModel):\n n: int = «1|2»\ndef f(): return M()",
        "class M(pydantic.BaseModel):\n n: int = pydantic.Field(gt=«1|2»)\ndef f(): return M",
        "class M(pydantic.BaseModel):\n n: int\nm = M(n=«1|2»)\ndef f(): return m.n",
        "class M(pydantic.BaseModel):\n a: int\n b: int\n @pydantic.field_validator('«a|b»')\n def v(c, x): 1\nf = M",
        "class M(pydantic.BaseModel):\n a: int\n @pydantic.field_validator('a')\n def v(c, x): return «1|2»\nf = M",
        "A = [«1|2»]\nA.append(A)\ndef f(): return A",
        "class N: pass\na, b = N(), N()\na.to, b.to, b.n = {b}, {a}, «1|2»\ndef f(): return a",
        "from math import «floor|ceil» as g\ndef f(x): return g(x)",
        "import «json|pickle» as codec\ndef f(x): return codec.dumps(x)",
        "def f(x):\n import «json|pickle» as codec\n return codec.dumps(x)",
        "DATA = Path(__file__).parent / '«a|b».bin'\ndef f(): return DATA",
    ],
)
def test_a_change_of_behaviour_counts(changes, source):
    assert changes(source)


@pytest.mark.parametrize(
    "value",
    [
        "«1|True»",
        "«1|'1'»",
        "«0.0|-0.0»",
        "10 ** «5000|5001»",
        "b'«a|b»'",
        "«[1]|(1,)»",
        "«['a', 'b']|['ab']»",
        "{'a': {'b': [«1|2»]}}",
        "«{'a': 1, 'b': 2}|{'b': 2, 'a': 1}»",
        "{'a', '«b|c»'}",
        "{'«a|b»': 1}.keys()",
        "{'a': lambda: «1|2»}",
        "{lambda: 0, lambda: «1|2»}",
        "range(«1|2»)",
        "slice(«1|2»)",
        "«str.upper|str.lower»",
        "'«,|;»'.join",
        "list[«int|str»]",
        "typing.Literal['«a|b»']",
        "compile('«1|2»', '', 'eval')",
        "Path('/data/«a|b»')",
        "re.compile('«a|b»')",
        "re.compile('a'«|, re.I»)",
        "re.compile('«a|b»').match",
        "re.«I|M»",
        "array.array('b', [«1|2»])",
        "collections.defaultdict(«int|list»)",
        "collections.namedtuple('P', '«x|y»')(1)",
        "datetime.datetime(2020, 1, «1|2», tzinfo=datetime.UTC)",
        "datetime.timedelta(«1|2»)",
        "decimal.Decimal('«1|2»')",
        "operator.itemgetter(«1|2»)",
        "string.Template('$«a|b»')",
        "struct.Struct('«<|>»I')",
        "types.SimpleNamespace(n=«1|2»)",
        "dataclasses.make_dataclass('C', [('n', int, «1|2»)])",
        "np.arange(5000) == «2500|2501»",
        "np.zeros(«(2, 3)|(3, 2)»)",
        "np.array([{'a': «1|2»}])",
        "np.float32(«1|2»)",
        "np.«sin|cos»",
        "np.«mean|median»",
        "np.vectorize(lambda x: «1|2»)",
        "pl.«Int32|Int64»",
        "pl.List(pl.Datetime('«ms|us»'))",
        "pl.Enum([str(n) for n in range(99) if n != «50|51»])",
        "pl.Schema({'a': pl.«Int32|Int64»})",
        "pl.col('a').is_in([n for n in range(99) if n != «50|51»])",
        "pl.DataFrame({'a': [n == «50|51» for n in range(99)]})",
        "pl.LazyFrame({'a': [«1|2»]})",
        "Image.new('L', (2, 2), «1|2»)",
        "ImageFilter.GaussianBlur(«1|2»)",
        "«threading.Lock()|logging.getLogger()»",
    ],
)
def test_a_constant_counts(changes, value):
    assert changes(f"VALUE = {value}\ndef f(): return VALUE")


@pytest.mark.parametrize(
    "source",
    [
        "«|# why\n\n»def f(x):«|  # note\n»\n return «'a'|(\"a\")»",
        "def f(x):\n «|'Doc.'\n »x.go(1, None)",
        "def f(x):\n '«One|Two».'\n def g():\n  '«One|Two».'\n return g",
        "class C:\n «def a(s): 1\n def b(s): 2|def b(s): 2\n def a(s): 1»\ndef f(): return C",
        "def f(x«|: int»)«| -> int»:\n y«|: int» = x\n return y",
        "def f(x):\n def g(y«|: list[int]» = 1, *, z=2)«| -> typing.Any»: return x + y\n return g",
        "def f(x):\n def g(y: «int|str»): return y\n return g",
        "def f(x): return (x.a«|\n» and x.b«|\n» or x.c«|\n» or x.d)",
        "def f(x, y): return x.go(«|\n»x,«|\n» y«|,\n»)",
        "def f(x):\n try:«|\n  » x.a()\n except OSError:«|\n  » pass\n for y in x:«|\n  » y()",
        "def «a|b»(n):\n class C: pass\n return n and «a|b»(n - 1)\nf = «a|b»",
        "«A|B» = 1\ndef f(): return «A|B»",
        "«def f(x): return x + 1|f = lambda x: x + 1»",
        "N = «1|2»\ndef g(): return N\ndef f(x): return x.N",
        "N = «1|2»\ndef f(N): return N",
        "«import json|json = __import__('json')»\ndef f(x): return json.dumps(x)",
        "«|@functools.cache\n»def f(x): return x",
        "log = logging.getLogger('«a|b»')\nlock = threading.Lock()\ndef f(): return log, lock",
        "S = «{1, 9, 17}|{17, 9, 1}»\ndef f(): return S",
        "def f(): return __file__, __name__",
        "class C:\n @functools.cached_property\n def n(s): return 1\n def __call__(s): pass\nf = C()«|\nf.n»",
        "class E(enum.Flag):\n A = 1\n B = 2\ndef f(): return E«|\nE(3)»",
        "class M(pydantic.BaseModel):\n n: int = 1\ndef f(): return M()«|\nf().model_json_schema()»",
        "def f():\n import not_installed\n return undefined",
    ],
)
def test_what_does_not_count(changes, source):
    assert not changes(source)


@pytest.mark.parametrize(
    "source",
    [
        "import pkg.tools\ndef f(): return pkg.tools.used()",
        "from pkg import tools\ndef f():\n try: return tools.used()\n finally: pass",
        "from .tools import used\ndef f(): return used()",
        "def f():\n import pkg.tools\n return pkg.tools.used()",
        "def f():\n import pkg.tools as t\n return [t.used() for _ in 'a']",
        "def f():\n from pkg import tools\n return tools.used()",
        "def f():\n from . import tools\n return lambda: tools.used()",
        "def f():\n from .tools import N, used as u\n return u()",
        "def f():\n try: from pkg.tools import used\n except ImportError: from json import used\n return used()",
        "def make():\n from pkg import tools\n return lambda: tools.used()\nf = make()",
    ],
)
@pytest.mark.parametrize("under", ["", "site-packages"])
def test_only_what_is_used_of_another_module_counts(changes, source, under):
    tools = "N = {}\ndef used(): return N\ndef unused(): return {}"
    files, where = {"pkg/__init__.py": "", "pkg/job.py": source}, {"module": "pkg.job", "under": under}
    assert changes({**files, "pkg/tools.py": tools.format("«1|2»", 1)}, **where)
    assert not changes({**files, "pkg/tools.py": tools.format(1, "«1|2»")}, **where)


def test_a_module_that_is_used_whole_counts_whole(changes):
    assert changes({"job.py": "import helpers\ndef f(n): return getattr(helpers, n)", "helpers.py": "A = «1|2»"})


def test_a_library_counts_by_name(changes):
    files = {"job.py": "from vendor import g\ndef f(): return g()", "vendor.py": "def g(): return «1|2»"}
    assert changes(files)
    assert not changes(files, under="site-packages")


def test_a_library_that_a_function_imports_stays_unloaded(load):
    fingerprint(load({"job.py": "def f():\n import vendor", "vendor.py": ""}, under="site-packages").f)
    assert "vendor" not in sys.modules


def test_a_file_edited_after_the_definition_keeps_the_loaded_version(load):
    old, new = edited("def f(): return «1|2»")
    expected = fingerprint(load({"job.py": old}).f)
    module = load({"job.py": old})
    Code("out", [module.f])
    Path(module.__file__).write_text(new)
    assert fingerprint(module.f) == expected
    assert fingerprint(importlib.reload(module).f) != expected


def run(source, **namespace):
    exec(source, namespace)
    return namespace["f"]


@pytest.mark.parametrize(
    "source",
    [
        "class C:\n n = «1|2»\ndef f(): return C.n",
        "def f(x): return [y «+|-» 1 for y in x]",
        "def g(): return «1|2»\ndef f(): return g()",
        "import random\nR = random.Random(«1|2»)\ndef f(): return R.random()",
    ],
)
def test_code_without_a_source_has_a_version_too(source):
    one, two = edited(source)
    assert fingerprint(run(one)) == fingerprint(run(one)) != fingerprint(run(two))


@pytest.mark.parametrize(
    "source",
    [
        "import media_assets as ma\ndef f(x): return ma.images.thumbnail(x)",
        "import media_assets as ma\ndef f(x): return ma.media.images.thumbnail(x)",
        "from media_assets import images\ndef f(x): return images.thumbnail(x)",
        "from media_assets.media.images import thumbnail\ndef f(x): return thumbnail(x)",
        "from media_assets.media.images import thumbnail as f",
        "def f(x):\n from media_assets import images\n return images.thumbnail(x)",
        "def f(x):\n import media_assets as ma\n return ma.images.thumbnail(x)",
        "def f(x):\n from media_assets.media.images import thumbnail\n return thumbnail(x)",
    ],
)
def test_a_built_in_decoder_is_found_however_it_is_named(source, monkeypatch):
    f, unrelated = run(source), run("import media_assets as ma\ndef f(): raise ma.DecodeError")
    monkeypatch.setattr("media_assets.media.images.REVISIONS", {"image/png": 7})
    assert Code("out", [f]).fingerprint().decoders == {"image/png": "+images7"}
    assert Code("out", [unrelated]).fingerprint().decoders == {}


@pytest.mark.parametrize(("module", "counts"), [("media_assets.definitions", True), ("media_assets.store", False)])
def test_only_the_ready_made_definitions_are_user_code(module, counts):
    where = {"__name__": module, "__file__": "/lib/site-packages/media_assets/file.py"}
    one, two = (fingerprint(run(source, **where)) for source in edited("def f(): return «1|2»"))
    assert (one != two) == counts


def test_a_library_wrapper_counts_as_what_it_wraps():
    node = type("Node", (), {"__module__": "media_assets.errors"})()
    node.__wrapped__, node.batch_limit = run("def f(): return 1"), 5
    assert fingerprint(node) == fingerprint(node.__wrapped__)


def test_options_count_in_order():
    assert re.fullmatch("[0-9a-f]{16}", fingerprint())
    assert len({fingerprint(1, 2), fingerprint(2, 1), fingerprint([1, 2]), fingerprint(1, depends_on=[2])}) == 4


def test_a_long_chain_of_helpers_is_followed_to_its_end():
    chain = "".join(f"def g{n}(): return g{n + 1}()\n" for n in range(1100))
    one, two = (fingerprint(run(source)) for source in edited(chain + "def g1100(): return «1|2»\nf = g0"))
    assert one != two


def test_data_nested_too_deeply_asks_for_a_pinned_version():
    with pytest.raises(DefinitionError, match="version="):
        fingerprint(functools.reduce(lambda inner, _: [inner], range(5000), []))


def test_every_process_and_way_of_running_agrees(tmp_path):
    source = with_imports(
        textwrap.dedent("""
        import sys
        from media_assets.versioning.code import Code
        class Kind(enum.Enum):
            A, B, C = "abc"
        @dataclasses.dataclass(frozen=True)
        class Size:
            name: str
        DATA = [{*Kind}, {Size(n) for n in "abcd"}, {lambda: 1, lambda: 2, len}, object(), logging.getLogger(__name__)]
        def f(x):
            return x in {"a", "b", "c", "d"}, DATA
        print(Code("out", [f]).label(), *{"numpy", "polars", "dagster"} & {*sys.modules})
        """)
    )
    write(tmp_path, {"job.py": source, "deep/other.py": source})
    ways = [["job.py"], ["-m", "deep.other"], ["-c", "import job"], ["-c", source]]
    (answer,) = {python(*way, cwd=tmp_path, seed=seed) for seed, way in enumerate(ways)}
    assert re.fullmatch("[0-9a-f]{16}", answer)


def test_depends_on_a_file_by_content(tmp_path):
    write(tmp_path, {"a": "same", "b": "same", "c": "other"})
    a, b, c = (fingerprint(depends_on=[tmp_path / name]) for name in "abc")
    assert a == b != c


def test_depends_on_a_folder_by_names_and_content(tmp_path):
    folders = [{"x/a": "1"}, {"x/a": "1", "__pycache__/a": ""}, {"x/a": "2"}, {"x/b": "1"}, {"x/a": "1", "b": ""}]
    for number, files in enumerate(folders):
        write(tmp_path / str(number), files)
        (tmp_path / str(number) / "x/loop").symlink_to("..")
    first, *rest = (fingerprint(depends_on=[tmp_path / str(number)]) for number in range(len(folders)))
    assert [each == first for each in rest] == [True, False, False, False]


def test_depends_on_a_library_by_its_version(monkeypatch):
    before = fingerprint(depends_on=[pytest])
    monkeypatch.setattr("media_assets.versioning.declared.release_of", lambda name: "0.0")
    assert fingerprint(depends_on=[pytest]) != before != fingerprint(depends_on=[json])


def test_depends_on_a_module_of_the_project_by_its_code(load, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "packages_distributions", dict)
    one, two = (fingerprint(depends_on=[load({"job.py": source})]) for source in edited("def g(): return «1|2»"))
    assert one != two


def test_depends_on_plain_data():
    assert fingerprint(depends_on=[{"model": "a"}]) != fingerprint(depends_on=[{"model": "b"}])


def test_depends_on_refuses_what_it_cannot_follow(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "packages_distributions", dict)
    unversioned = ModuleType("vendor")
    unversioned.__file__ = "/lib/site-packages/vendor.py"
    for depends_on, message in [
        ([tmp_path / "weights.bin"], "weights.bin"),
        ([object()], "Pass a Path"),
        ([{"nested": threading.Lock()}], "lock changes"),
        ([unversioned], "no version of vendor"),
    ]:
        with pytest.raises(DefinitionError, match=message):
            fingerprint(depends_on=depends_on)
