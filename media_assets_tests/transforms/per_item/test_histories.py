"""After any history of changes, a pipeline equals a build from scratch, and calls only what it must."""

import shutil
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

import media_assets as ma
from media_assets_tests.support import Calls, Folder, contents

PATHS = st.sampled_from(["a.txt", "b.txt", "c.md", "deep/d.txt", "deep/e", "f.txt"])
# Words become pages. "!" fails, "@" claims a path that others may claim too, and no words drop the item.
TEXTS = st.sampled_from(["", "one", "one two", "one two 3", "4.5 one", "! x", "@x", "@x one", "@y ?", "7"])


def pipeline(folder, calls, edition, limit):
    files = ma.folder_source("files", folder, settle=0)

    @ma.map_media(files, batch_limit=limit, workers=1)
    def pages(item):
        text = item.read().decode()
        calls.note(["pages", edition, text])
        for number, word in enumerate(text.split()):
            if word == "!":
                raise ma.DecodeError("unreadable")
            yield ma.File(word, path=word) if word[0] == "@" else ma.File(word * edition, name=f"{number}.txt")

    @ma.map_rows(pages, workers=1)
    def words(item):
        word = item.read().decode()
        calls.note(["words", 0, word])
        if word[0] == "?":
            raise ma.DecodeError("unreadable")
        return {"number": int(word[0]) if word.isdigit() else 4.5} if word[0].isdigit() else [{"word": word}] * 2

    return words


def pipeline_with_lookups(folder, calls, edition, limit):
    """Files to rows, and rows to rows that look in the files and in their own input."""
    files = ma.folder_source("files", folder, settle=0)

    @ma.map_rows(files, workers=1)
    def rows(item):
        calls.note(["rows", 0, text := item.read().decode()])
        return [{"word": word} | ({"number": 1} if word == "7" else {}) for word in text.split()]

    def look(row, sidecars, uses):
        sidecar = sidecars.get({"one": "a.txt", "two": "b.txt", "x": "f.txt"}.get(row["word"]))
        found = [sidecar and sidecar.read().decode(), uses.all("3") if row["word"] == "one" else None]
        seen = repr([row["word"], row.get("number", "absent"), found])
        fails = row["word"] == "!" or (row["word"] == "two" and not sidecar)
        calls.note(["words", edition, "!" if fails else seen])
        if fails:
            raise ma.DecodeError("unreadable")
        return {"seen": seen * edition}

    options = {"lookups": {"sidecars": files, "uses": (rows, "word")}, "batch_limit": limit and 3, "workers": 1}
    return ma.map_rows(rows, name="words", **options)(look)


def outputs(store, with_pages):
    table = store.table("words").dataframe()
    found = [
        table.schema,
        table.rows(),
        len(store.table("words")),
        store.table("words").failures()["path", "error"].rows(),
    ]
    if with_pages:
        pages = store.media_set("pages")
        found += [contents(store, "pages"), pages.failures()["path", "error"].rows()]
        found += [pages.dataframe()["path", "mime", "metadata", "derived_from_path"].rows()]
    return found


class Histories(RuleBasedStateMachine):
    def __init__(self, pipeline, stores):
        super().__init__()
        self.pipeline, self.stores = pipeline, stores
        self.root = Path(tempfile.mkdtemp())
        self.folder, self.store = Folder(self.root / "media"), self.new_store()
        self.calls, self.computed = Calls(str(self.root / "calls")), []
        self.files, self.edition = {}, 1

    @initialize(limit=st.sampled_from([None, 2]), files=st.dictionaries(PATHS, TEXTS, min_size=3))
    def start(self, limit, files):
        self.limit = limit
        self.edit_and_build([("write", path, text, path) for path, text in files.items()], False)

    @rule(
        edits=st.lists(
            st.tuples(st.sampled_from(["write", "delete", "move"]), PATHS, TEXTS, PATHS), min_size=1, max_size=4
        ),
        only_scan=st.sampled_from([False, False, True]),
    )
    def edit_and_build(self, edits, only_scan):
        for action, path, text, target in edits:
            if action == "write" or path not in self.files:
                self.folder.write({path: text})
                self.files[path] = text
            elif action == "delete":
                self.folder.delete(path)
                del self.files[path]
            else:
                self.folder.move(path, target)
                self.files[target] = self.files.pop(path)
        self.build("files" if only_scan else "words")

    @rule()
    def change_the_code(self):
        self.build("words")  # so that the guard against broken recomputes compares like with like
        self.edition = 3 - self.edition
        self.build("words")

    @precondition(lambda self: self.files)
    @rule(number=st.integers(0, 5))
    def purge(self, number):
        path = sorted(self.files)[number % len(self.files)]
        self.folder.delete(path)
        del self.files[path]
        self.store.purge("files", path)
        self.computed.clear()  # results that other items shared with it go too
        self.build("words")

    def build(self, target):
        nodes = [self.pipeline(self.folder, self.calls, self.edition, self.limit)]
        ma.build(nodes, target, store=self.store, confirm_delete=["files"])
        for call in self.calls.take():
            assert call not in self.computed
            if not call[2].startswith(("!", "?")):
                self.computed.append(call)
        if target == "words":
            scratch = self.new_store()
            ma.build([self.pipeline(self.folder, self.calls, self.edition, None)], store=scratch)
            self.calls.take()
            assert outputs(self.store, self.pipeline is pipeline) == outputs(scratch, self.pipeline is pipeline)

    def new_store(self):
        return ma.Store(f"{self.stores}/{uuid.uuid4().hex}")

    def teardown(self):
        shutil.rmtree(self.root)


@pytest.mark.parametrize(("definition", "examples"), [(pipeline, 6), (pipeline_with_lookups, 3)])
def test_any_history_equals_a_build_from_scratch(root, on_ray, definition, examples):
    examples = (examples + 1) // 2 if on_ray else examples  # there each build waits seconds for its actors
    limits = settings(max_examples=examples, stateful_step_count=6)
    run_state_machine_as_test(lambda: Histories(definition, root), settings=limits)


@pytest.mark.long
@pytest.mark.parametrize("definition", [pipeline, pipeline_with_lookups])
def test_many_histories_equal_a_build_from_scratch(root, definition):
    limits = settings(max_examples=60, stateful_step_count=12)
    run_state_machine_as_test(lambda: Histories(definition, root), settings=limits)
