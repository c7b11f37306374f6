"""What several test modules share. Workers import it, so it imports little."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
SHARED_MEDIA = REPOSITORY.parent / "shared" / "media"


@dataclass(frozen=True)
class Calls:
    """Counts calls of a user's function, in whichever process they happen."""

    file: str

    def note(self, what):
        with open(self.file, "a") as log:
            log.write(json.dumps(what) + "\n")

    def peek(self):
        return (
            [json.loads(line) for line in Path(self.file).read_text().splitlines()] if os.path.exists(self.file) else []
        )

    def take(self):
        """What was noted since the last time, sorted."""
        noted = self.peek()
        Path(self.file).unlink(missing_ok=True)
        return sorted(noted)


class Switch:
    """The state of the world outside, such as an outage. It lies in a cache folder, so it is no input of a function."""

    def __init__(self, name):
        self.file = Path(".cache", name).absolute()

    def __bool__(self):
        return self.file.exists()

    def turn(self, on=True):
        self.file.parent.mkdir(exist_ok=True)
        self.file.touch() if on else self.file.unlink()


class Folder:
    def __init__(self, root):
        self.root = root
        root.mkdir()

    def __fspath__(self):
        return str(self.root)

    def write(self, files):
        for path, data in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(data.encode() if isinstance(data, str) else data)

    def delete(self, *paths):
        for path in paths:
            (self.root / path).unlink()

    def move(self, old, new):
        (self.root / new).parent.mkdir(parents=True, exist_ok=True)
        (self.root / old).rename(self.root / new)


def upload(store, name, files=(), delete=(), mode="modify"):
    with store.media_set(name).write(mode) as out:
        for path in delete:
            out.delete_media_item(path)
        for path, text in dict(files).items():
            out.put_media_item(text.encode(), path)


def contents(store, name):
    """Each path of a media set, with its bytes as text."""
    items = store.media_set(name)
    return {path: items.get_media_item_by_path(path).read().decode() for path in items.dataframe()["path"]}


def files_under(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def command(program, *arguments, check=True, **environment):
    """Run `dagster` or `media-assets` as a user would."""
    done = subprocess.run(
        [Path(sys.executable).with_name(program), *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


def wait_for_port(port):
    def is_open():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_open)


@contextmanager
def mock_s3(port, log=subprocess.DEVNULL):
    # The smoke tests' environments have no moto, whose own requirements would decide the versions in them.
    command = [os.environ.get("MOTO_PYTHON", sys.executable), "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log) as server:
        try:
            wait_for_port(port)
            yield
        finally:
            server.terminate()
