"""A user's project on disk, which tests edit and build."""

import importlib
import itertools
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import media_assets as ma
from media_assets_tests.support import Calls, upload

TEXTS = {"a.txt": "ann@example.org 555", "b.txt": "2 abba"}
HEAD = """
import configparser, dataclasses, datetime, decimal, functools, glob, json, mimetypes, os, pickle, random, re, sqlite3
import subprocess, tempfile, threading, time, uuid
from pathlib import Path
import media_assets as ma
from media_assets_tests.support import Calls
"""
LIBRARIES = {
    "np.": "import numpy as np",
    "pl.": "import polars as pl",
    "ImageFont": "from PIL import ImageFont",
    **{
        f"{name}.": f"import {name}"
        for name in ("regex", "httpx", "jinja2", "msgspec", "pydantic_settings", "pydantic")
    },
    **{f"{name}.": f"import {name}" for name in ("dotenv", "tenacity")},
}
PER_ITEM = """
@ma.map_rows("texts", workers=1{options})
def out(item, *state):
    Calls({calls!r}).note(item.read().decode())
    return {{"value": str(value(item.read().decode(), *state))}}
"""
WHOLE = """
import polars
@ma.transform(texts=ma.MediaSetInput("texts"), table=ma.TableOutput("out"){options})
def out(texts, table):
    paths = texts.dataframe()["path"].to_list()
    for path in paths:
        Calls({calls!r}).note(path)
    values = [str(value(texts.get_media_item_by_path(path).read().decode())) for path in paths]
    table.write_dataframe(polars.DataFrame({{"path": paths, "value": values}}))
"""


def edited(template):
    """The text before and after an edit, which is written «before|after»."""
    return [re.sub("«(.*?)\\|(.*?)»", rf"\{side}", template, flags=re.DOTALL) for side in (1, 2)]


class Project:
    """Its `pipeline.py` makes the table `out` of what a function `value` gives for each text."""

    def __init__(self, store, monkeypatch):
        self.store, self.folder, self._monkeypatch = store, Path("project").absolute(), monkeypatch
        self.calls, self._numbers = Calls(str(Path("calls").absolute())), itertools.count()
        self.folder.mkdir()
        monkeypatch.chdir(self.folder)
        monkeypatch.syspath_prepend(self.folder)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)  # an edit within a second would go unseen by Python
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        self.texts = dict(TEXTS)
        upload(store, "texts", TEXTS)

    def write(self, files):
        """A name with `$` is a variable. None removes it, or a file."""
        for name, data in files.items():
            if name.startswith("$"):
                self._monkeypatch.delenv(name[1:], False) if data is None else self._monkeypatch.setenv(name[1:], data)
            elif data is None:
                (self.folder / name).unlink(missing_ok=True)
            else:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_bytes(textwrap.dedent(data).encode() if isinstance(data, str) else data)

    def define(self, source, options="", transform=PER_ITEM, tail=""):
        source = textwrap.dedent(source)
        imports = [line for name, line in LIBRARIES.items() if re.search(rf"\b{re.escape(name)}", source)]
        made = transform.format(calls=self.calls.file, options=options and f", {options}")
        self.write({"pipeline.py": "\n".join([HEAD, *imports, source, made, textwrap.dedent(tail)])})

    def load(self):
        """As a new process would."""
        self.forget()
        importlib.invalidate_caches()
        return importlib.import_module("pipeline")

    def forget(self):
        for name, module in list(sys.modules.items()):
            namespace = getattr(module, "__dict__", {})
            if str(self.folder) in str(namespace.get("__file__") or namespace.get("__path__")):
                del sys.modules[name]

    def reason(self):
        return ma.plan(self.load().out).steps[-1].reason

    def build(self, **options):
        """The number of calls."""
        ma.build(self.load().out, **options)
        return len(self.calls.take())

    def run(self, *arguments, **variables):
        """Start Python, and give the number of calls."""
        done = subprocess.run([sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return len(self.calls.take())

    def add(self, texts):
        self.texts |= texts
        upload(self.store, "texts", texts)

    def values(self, store=None):
        table = (store or self.store).table("out")
        assert table.failures().is_empty(), table.failures()["traceback"][0]
        return dict(table.dataframe()["path", "value"].rows())

    def from_scratch(self):
        store = ma.Store(f"{self.store.url}-{next(self._numbers)}")
        upload(store, "texts", self.texts)
        assert self.build(store=store) == len(set(self.texts.values()))
        return self.values(store)
