"""The real command, on real events, while its folder is changed at random."""

import json
import os
import random
import shutil
import signal
import statistics
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

import media_assets as ma
from media_assets_tests.orchestration.servers import Started
from media_assets_tests.support import command, wait_until

# No periodic scan comes to its aid.
PIPELINE = """
import os
import media_assets as ma
from media_assets_tests.support import Calls

calls = Calls(os.path.abspath("calls"))

@ma.map_media(ma.folder_source("files", "media", scan_every=10_000, settle=SETTLE), workers=1)
def upper(item):
    calls.note(item.read().decode())
    return item.read().upper()

site = ma.folder_export("site", upper, os.environ.get("SITE", "public"))
"""


def media_assets(*arguments, **environment):
    return command("media-assets", *arguments, "-f", "pipeline.py", **environment)


def texts(root):
    found = {}
    for file in Path(root).rglob("[!.]*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            found[str(file.relative_to(root))] = file.read_text()
    return found


def come_to_rest(folder):
    wanted = {path: text.upper() for path, text in texts(folder).items()}
    with suppress(AssertionError, FileNotFoundError):
        wait_until(lambda: texts("public") == wanted, 60)
    assert texts("public") == wanted


class Changes:
    def __init__(self, folder, calls, seed, stack):
        self.folder, self.root, self.calls, self.stack = folder, folder.root, calls, stack
        self.draw = random.Random(seed)
        self.written, self.published, self.cut_short = set(), set(), Counter()
        # Enough of them that no change here is a loss of half.
        self.write({f"kept/{n}": f"kept {n}" for n in range(100)})
        self.write({f"mount/{n}": f"mounted {n}" for n in range(20)})
        self.start()
        self.rest()

    def start(self):
        self.watcher = self.stack.enter_context(Started("media-assets", "watch", "-f", "pipeline.py"))

    def write(self, files):
        self.written.update(files.values())
        self.folder.write(files)

    def path(self):
        return f"{self.draw.choice('abc')}/{self.draw.choice(['', 'deep/'])}{self.draw.randrange(4)}"

    def text(self):
        return f"text {self.draw.randrange(150)}"

    def burst(self):
        self.write({self.path(): self.text() for _ in range(self.draw.randrange(1, 30))})

    def rename_a_folder(self):
        old, new = (self.root / name for name in self.draw.sample("abc", 2))
        if old.exists():
            shutil.rmtree(new, ignore_errors=True)
            old.rename(new)

    def delete(self):
        (self.root / self.path()).unlink(missing_ok=True)

    def write_slowly(self):
        self.write({(path := self.path()): (text := self.text())})
        with (self.root / path).open("a", buffering=1) as file:
            for _ in range(8):
                time.sleep(0.05)
                file.write("more\n")
                self.written.add(text := f"{text}more\n")  # a busy machine may pause the writer for any time

    def save_atomically(self):
        path = self.path()
        self.write({f"{path}.tmp": self.text()})
        self.folder.move(f"{path}.tmp", path)

    def drop_a_mount(self):
        (mount := self.draw.choice([self.root, self.root / "mount"])).rename("away")
        mount.mkdir()
        time.sleep(self.draw.choice([0.1, 3]))
        assert len(texts("public/mount")) == 20
        os.rename("away", mount)

    def lose_events(self):
        """Two files that are written in turn fill the kernel's queue, while the watcher reads nothing."""
        self.rest()
        self.watcher.process.send_signal(signal.SIGSTOP)
        with open(self.root / ".one", "wb", 0) as one, open(self.root / ".two", "wb", 0) as two:
            for _ in range(10_000):
                one.write(b"."), two.write(b".")
        self.burst()
        time.sleep(2.2)
        self.watcher.process.send_signal(signal.SIGCONT)
        self.rest()

    def kill(self):
        self.burst()
        time.sleep(self.draw.random() / 2)
        self.watcher.alive()
        self.watcher.process.kill()
        wait_until(lambda: not self.watcher.alive())
        # A call whose result the kill has lost is needed again.
        kept = {text.lower() for text in texts("public").values()}
        self.cut_short.update({text for text in self.calls.peek() if text not in kept} - self.published)
        self.start()

    def rest(self):
        come_to_rest(self.folder)
        self.published |= set(texts(self.folder).values())


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_at_rest_the_outputs_equal_a_build_from_scratch_with_no_needless_call(store, folder, calls, seed):
    Path("pipeline.py").write_text(PIPELINE.replace("SETTLE", "0.25"))
    with ExitStack() as stack:
        do = Changes(folder, calls, seed + int(os.environ.get("SEED", 0)), stack)
        often = [do.burst, do.rename_a_folder, do.delete, do.write_slowly, do.save_atomically]
        steps = [*often * 5, *[do.drop_a_mount, do.lose_events, do.kill, do.rest] * 2]
        do.draw.shuffle(steps)
        for step in steps:
            print(step.__name__)
            step()
            time.sleep(do.draw.choice([0, 0, 0.1, 0.4]))
        do.rest()
        wait_until(lambda: not any(step["runs"] for step in json.loads(media_assets("plan", "--json").stdout)), 60)
        assert do.watcher.press_ctrl_c() == 130
    made = Counter(calls.take())
    assert set(made) <= do.written
    assert max((made - do.cut_short).values()) == 1
    media_assets("build", "--store", "scratch", SITE="from-scratch")
    assert texts("public") == texts("from-scratch")
    for name in "files", "upper":
        ours, fresh = (each.media_set(name).dataframe()["path", "sha256"] for each in (store, ma.Store("scratch")))
        assert ours.sort("path").equals(fresh.sort("path"))


@pytest.mark.long
def test_after_10_000_changes_memory_and_open_files_have_not_grown(store, folder):
    """In 400 builds, of which the first quarter are left out as warming up."""
    Path("pipeline.py").write_text(PIPELINE.replace("SETTLE", "0"))
    folder.write({f"{n}": "first" for n in range(500)})
    used = []
    with Started("media-assets", "watch", "-f", "pipeline.py") as watcher:
        come_to_rest(folder)
        for round_ in range(400):
            files = {f"{(round_ * 25 + n) % 500}": f"text {round_} {n}" for n in range(25)}
            folder.write(files)
            if round_ % 20 == 0:  # which brings a scan
                shutil.rmtree(folder.root / f"extra-{round_ - 20}", ignore_errors=True)
                folder.write({f"extra-{round_}/file": "extra"})
            time.sleep(0.1)
            wait_until(lambda files=files: all(Path("public", p).read_text() == t.upper() for p, t in files.items()))
            with suppress(psutil.NoSuchProcess):
                family = watcher.alive()
                used.append((sum(each.memory_info().rss for each in family), sum(each.num_fds() for each in family)))
        come_to_rest(folder)
    print([(memory >> 20, files) for memory, files in used[::20]])
    early, late = (
        [statistics.median(each) for each in zip(*part, strict=True)] for part in (used[100:150], used[-50:])
    )
    assert late[0] < 1.05 * early[0] and late[1] <= early[1]
