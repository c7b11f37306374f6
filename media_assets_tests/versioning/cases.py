"""Edits to a project, written «before|after». `options` are the transform's; other keys are files and `$variables`."""

import pickle
import random

SETTINGS = """
    class Settings(pydantic_settings.BaseSettings):
        model_config = pydantic_settings.SettingsConfigDict(env_prefix="APP_", env_file=".env")
        tone: str = "plain"
        api_key: str = ""
        login: pydantic.SecretStr = pydantic.SecretStr("")
"""

# Each has its source, its other parts, and the name that the plan must give.
COUNT = {
    "pattern": ("P = regex.compile('«a|b»+')\ndef value(t): return P.findall(t)", {}, "P"),
    "client": ("C = httpx.Client(base_url='http://127.0.0.1/«a|b»')\ndef value(t): return C.base_url", {}, "C"),
    "seed": ("R = np.random.RandomState(«1|2»)\ndef value(t): return R.get_state()[1][0]", {}, "R"),
    "argument of a statement": ("N = «1|2»\nR = random.Random(N)\ndef value(t): return R.getstate()[1][1]", {}, "N"),
    "name used twice": (
        "n = «1|2»\nR = random.Random(n)\nn = 5\ndef value(t): return R.getstate()[1][1]",
        {},
        "n",
    ),
    "method call": ("R = random.Random(0)\nR.seed(«1|2»)\ndef value(t): return R.getstate()[1][1]", {}, "R"),
    "change through a function": (
        "R = random.Random(0)\ndef prepare(): R.seed(«1|2»)\nprepare()\ndef value(t): return R.getstate()[1][1]",
        {},
        "prepare",
    ),
    "change from another module": (
        "import helper\nhelper.R.seed(«1|2»)\nhelper.N = 3\ndef value(t): return helper.number()",
        {"helper.py": "import random\nR, N = random.Random(0), 0\ndef number(): return R.getstate()[1][1] + N"},
        "R",
    ),
    "imported object": (
        "from helper import P\ndef value(t): return P.findall(t)",
        {"helper.py": "import regex\nP = regex.compile('«a|b»')"},
        "P",
    ),
    "decorator": (
        "@tenacity.retry(retry=tenacity.retry_if_result(bool), stop=tenacity.stop_after_attempt(1),"
        " retry_error_callback=lambda _: «1|2»)\ndef value(t): return t",
        {},
        "value",
    ),
    "schema's docstring": (
        "class Answer(pydantic.BaseModel):\n '«Short|Long».'\n n: int\ndef value(t): return Answer.model_json_schema()",
        {},
        "Answer",
    ),
    "config at import": (
        "C = configparser.ConfigParser()\nC.read('app' + '.ini'.lower())\ndef value(t): return C['a']['n']",
        {"app.ini": "[a]\nn = «1|2»"},
        "",
    ),
    "pickle at import": (
        "def load(n):\n with open(f'{n}.pkl', 'rb') as f: return pickle.load(f)\nM = load('m')\n"
        "def value(t): return M.getstate()[1][1]",
        {"m.pkl": (pickle.dumps(random.Random(1)), pickle.dumps(random.Random(2)))},
        "",
    ),
    "text at import": ("P = Path('p.txt').read_text()\ndef value(t): return P + t", {"p.txt": "«a|b»"}, "P"),
    "file in setup": (
        "def value(t, prompt): return prompt + t",
        {"p.txt": "«a|b»", "options": "setup=lambda: Path('P.TXT'.lower()).read_text()"},
        "p.txt",
    ),
    "file in a call": (
        "def value(t): return (Path(__file__).parent / f'{len(t) > 0}.txt').read_text()",
        {"True.txt": "«a|b»"},
        "True.txt",
    ),
    "cached file": (
        "@functools.cache\ndef read(n): return open(n + '.txt').read()\ndef value(t): return read('p')",
        {"p.txt": "«a|b»"},
        "p.txt",
    ),
    "absent file": ("def value(t): return os.path.exists('override')", {"override": (None, "")}, "override"),
    "folder": (
        "def value(t): return sorted(each.name for each in Path('rules').glob('*.txt'))",
        {"rules/a.txt": "", "rules/b.txt": (None, "")},
        "rules/",
    ),
    "file that a library opens": (
        "E = jinja2.Environment(loader=jinja2.FileSystemLoader('views'))\n"
        "def value(t): return E.get_template('page').render(t=t)",
        {"views/page": "{% include 'part' %}{{ t }}", "views/part": "«a|b»"},
        "views/part",
    ),
    "native reader": (
        "DIR = 'data'\ndef value(t): return pl.scan_csv(f'{DIR}/n.csv').collect().item()",
        {"data/n.csv": "n\n«1|2»"},
        "data/n.csv",
    ),
    "another program": (
        "def value(t): return subprocess.check_output(['cat', 'p.txt'])",
        {"p.txt": "«a|b»"},
        "p.txt",
    ),
    "module by a worked-out name": (
        "import importlib\ndef value(t): return importlib.import_module('PLUGIN'.lower()).N",
        {"plugin.py": "N = «1|2»"},
        "",
    ),
    "variable": ("def value(t): return os.getenv('TONE')", {"$TONE": "«a|b»"}, "$TONE"),
    "unset variable": ("def value(t): return os.environ.get('tone'.upper())", {"$TONE": (None, "a")}, "$TONE"),
    "number like a secret": (
        "N = int(os.environ['MAX_TOKENS'])\ndef value(t): return N",
        {"$MAX_TOKENS": "«1|2»"},
        "N",
    ),
    "literal like a secret": ("API_KEY = '«a|b»'\ndef value(t): return API_KEY", {}, "API_KEY"),
    "cached settings": (
        SETTINGS + "    settings = functools.cache(Settings)\n    def value(t): return settings().tone",
        {"$APP_TONE": "«a|b»"},
        "$APP_TONE",
    ),
    "dotenv": (SETTINGS + "    def value(t): return Settings().tone", {".env": "APP_TONE=«a|b»"}, "$APP_TONE"),
    "pinned, with a path": (
        "def value(t): return open('p.txt').read()",
        {"p.txt": "«a|b»", "options": "version=1, depends_on=[Path('p.txt')]"},
        "p.txt",
    ),
    "pinned, with a string": (
        "def value(t): return open('p.txt').read()",
        {"p.txt": "«a|b»", "options": "version=1, depends_on=['p.txt']"},
        "p.txt",
    ),
    "declared secret": (
        "def value(t): return os.environ['API_KEY']",
        {"$API_KEY": "«one|two»", "options": "depends_on=[os.environ['API_KEY']]"},
        "depends_on",
    ),
    "library's setting": (
        "mimetypes.add_type('x/«a|b»', '.unheard')\ndef value(t): return mimetypes.guess_type('f.unheard')",
        {},
        "the settings of mimetypes",
    ),
    "start of a lazy model": (
        "_m = None\ndef model():\n global _m\n _m = _m or random.Random(«1|2»)\n return _m\n"
        "def value(t): return model().getstate()[1][1]",
        {},
        "model",
    ),
    "volatile value's statement": (
        "LATER = datetime.datetime.now() + datetime.timedelta(days=«-9|9»)\n"
        "def value(t): return LATER > datetime.datetime.now()",
        {},
        "LATER",
    ),
    "variable that native code reads": (
        "os.environ['TZ'] = '«UTC|JST-9»'\ntime.tzset()\ndef value(t): return time.localtime(0).tm_hour",
        {"$TZ": "UTC"},
        "$TZ",
    ),
    "file in a forked child": (
        "def value(t):\n out, into = os.pipe()\n if not os.fork():\n"
        "  os.write(into, open(f'{len(t) > 0}'.lower(), 'rb').read()); os._exit(0)\n"
        " os.wait()\n return os.read(out, 9)",
        {"true": "«a|b»"},
        "true",
    ),
    "submodule of a library": (
        "from email import «base64mime|quoprimime» as codec\ndef value(t): return codec.body_encode.__module__",
        {},
        "",
    ),
    "steady entry beside a timestamp": (
        "CONFIG = {'at': time.time(), 'tone': os.environ['TONE']}\ndef value(t): return CONFIG['tone']",
        {"$TONE": "«a|b»"},
        "",
    ),
    "registry filled by a decorator": (
        "STEPS = []\ndef step(f): STEPS.append(functools.partial(f)); return f\n"
        "@step\ndef first(t): return t + '«a|b»'\ndef value(t): return [each(t) for each in STEPS]",
        {},
        "",
    ),
    "registry filled by subclasses": (
        "class Step:\n all = []\n def __init_subclass__(cls): Step.all.append(cls())\n"
        "class First(Step):\n def run(self): return «1|2»\ndef value(t): return [each.run() for each in Step.all]",
        {},
        "",
    ),
    "object changed by a call whose result is kept": (
        "R = random.Random(0)\ndef train(model):\n model.seed(«1|2»)\n return []\nhistory = train(R)\n"
        "def value(t): return R.getstate()[1][1]",
        {},
        "",
    ),
    "name of a function": (
        "def «one|two»(): pass\nSTEPS = [«one|two»]\ndef value(t): return STEPS[0].__name__",
        {},
        "",
    ),
    "file named like a secret": (
        "def value(t): return open('id2token.json').read()",
        {"id2token.json": "«1|2»"},
        "id2token.json",
    ),
    "all of a dotenv": (
        "def value(t): return dotenv.dotenv_values('.env')['TONE']",
        {".env": "TONE=«a|b»"},
        "",
    ),
    "variables by prefix": (
        "def value(t): return sorted(v for k, v in os.environ.items() if k.startswith('RULE_'))",
        {"$RULE_ONE": "«a|b»"},
        "",
    ),
    "cache that the import warms": (
        "@functools.cache\ndef read(n): return open(n + '.txt').read()\nread('p')\ndef value(t): return read('p')",
        {"p.txt": "«a|b»"},
        "p.txt",
    ),
    "native reader of a worked-out path": (
        "def value(t): return pl.scan_csv(os.path.join('data', f'{len(t) > 0}.csv')).collect().item()",
        {"data/True.csv": "n\n«1|2»"},
        "data/True.csv",
    ),
    "set": ("S = {'a', '«b|c»'}\nP = re.compile('|'.join(S))\ndef value(t): return P.findall(t)", {}, "P"),
}

DO_NOT_COUNT = {
    "comment": ("«|# why\n»P = regex.compile(«'a'|\n\"a\"»)\ndef value(t):«|\n 'Doc.'\n» return P.findall(t)", {}),
    "other statement": (
        "P, N = regex.compile('a'), 1\nQ = regex.compile('«a|b»')\nprint(«|P»)\ndef value(t): return P.findall(t)",
        {},
    ),
    "other transform's file": (
        "C = configparser.ConfigParser()\nC.read('app.ini')\ndef value(t): return t",
        {"app.ini": "[«a|b»]"},
    ),
    "options": ("def value(t): return t", {"options": "rebuild='«normal|explicit»'"}),
    "key": ("API_KEY = os.environ['API_KEY']\ndef value(t): return bool(API_KEY)", {"$API_KEY": "«one|two»"}),
    "key in a client": (
        "H = {'Authorization': 'Bearer ' + os.environ['MY_TOKEN']}\nC = httpx.Client(headers=H)\n"
        "def value(t): return len(C.headers)",
        {"$MY_TOKEN": "«one|two»"},
    ),
    "key in a call": ("def value(t): return bool(os.getenv('DB_PASSWORD'))", {"$DB_PASSWORD": "«one|two»"}),
    "key in settings": (
        SETTINGS + "    S = Settings()\n    def value(t): return S.tone",
        {"$APP_API_KEY": "«one|two»", "$APP_LOGIN": "«one|two»"},
    ),
    "password in a URL": ("URL = os.environ['DB']\ndef value(t): return URL[:2]", {"$DB": "pg://me:«one|two»@db/x"}),
    "credentials": ("def value(t): return bool(open('credentials.json').read())", {"credentials.json": "«1|2»"}),
    "rest of a dotenv": (
        "def value(t):\n return bool(dotenv.load_dotenv('.env')), os.getenv('TONE')",
        {".env": "UNASKED=«a|b»\nMY_API_KEY=«one|two»"},
    ),
    "machine": ("def value(t): return bool(os.getenv('CUDA_MODE'))", {"$CUDA_MODE": "«a|b»"}),
    "whole environment": (
        "ENV = dict(os.environ)\ndef value(t): return bool(ENV and os.environ.copy() and {**os.environ})",
        {"$UNASKED": "«a|b»"},
    ),
    "temporary folder": (
        "TMP = tempfile.mkdtemp()\nFILE = Path(TMP, 'in.txt')\n"
        "def value(t):\n FILE.write_text(t)\n return FILE.read_text()",
        {},
    ),
    "timestamp": (
        "def new_id():\n made = uuid.uuid4()\n return made.hex\nRUN, NOW = new_id(), datetime.datetime.now()\n"
        "def value(t): return bool(RUN and NOW)",
        {},
    ),
    "class attribute with a timestamp": (
        "class Job:\n began = time.time()\ndef value(t): return bool(Job.began)",
        {},
    ),
    "encoded key": (
        "import base64\nAUTH = base64.b64encode(os.environ['API_KEY'].encode())\ndef value(t): return bool(AUTH)",
        {"$API_KEY": "«one|two»"},
    ),
    "key that the file sets": ("os.environ['MY_API_KEY'] = '«a|b»'\ndef value(t): return t", {"$MY_API_KEY": ""}),
    "order of a set": ("S = set('abcdefgh')\nALL = '|'.join(S)\ndef value(t): return re.findall(ALL, t)", {}),
    "files that it writes": (
        "def value(t):\n if not os.path.exists('kept.txt'): open('kept.txt', 'w').write('1')\n"
        " subprocess.run(['cp', '/dev/stdin', 'copy.txt'], input=t.encode())\n"
        " with sqlite3.connect('cache.db') as db: db.execute('create table t%s(n)' % uuid.uuid4().hex)\n"
        " return open('kept.txt').read() + open('copy.txt').read()",
        {},
    ),
}
