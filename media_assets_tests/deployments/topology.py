"""The services of compose.yaml as ordinary processes: its commands, variables, order, health checks and restarts.

Host names, ports and folders are moved to this machine. PostgreSQL's image is stood in for by `initdb` and `postgres`,
and SeaweedFS's by `weed` if that is on PATH, else by moto.
"""

import graphlib
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import s3fs
import yaml

import media_assets as ma
from media_assets_tests.support import REPOSITORY, free_port, wait_until

COMPOSE = REPOSITORY / "deployments" / "compose"
IMAGE = REPOSITORY / ".venv" / "compose" / "bin"
SEARCH_PATH = os.pathsep.join(
    map(str, [IMAGE, *sorted(Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]),
)
# PostgreSQL refuses to run as root.
_DATABASE_USER = "nobody" if os.geteuid() == 0 else None


class Topology:
    def __init__(self, root, database):
        self.root, self._database, self._running = root, database, {}
        self._ports = {port: str(free_port()) for port in ("3000", "4000", "5432", "8333")}
        text = re.sub(r"\$\{\w+:\?.*\}", lambda _: f"x{secrets.token_hex(8)}", (COMPOSE / "compose.yaml").read_text())
        text = re.sub(r"\b(3000|4000|5432|8333)\b", lambda port: self._ports[port[0]], text)
        text = re.sub(r"0\.0\.0\.0|(?<=_HOST: )\w+|(?<=http://)s3", "127.0.0.1", text)
        text = text.replace("/opt/", f"{root}/").replace("=/data", f"={root}/data")
        self.services = yaml.safe_load(text)["services"]
        self._has_weed = bool(shutil.which("weed"))
        for folder in ("dagster", "data"):
            (root / folder).mkdir(parents=True)
        for file in ("dagster.yaml", "workspace.yaml"):
            shutil.copy(COMPOSE / file, root / "dagster")
        shutil.copytree(COMPOSE / "pipeline", root / "pipeline")
        keys = self.services["code"]["environment"]
        options = {
            "endpoint_url": keys["AWS_ENDPOINT_URL"],
            "key": keys["AWS_ACCESS_KEY_ID"],
            "secret": keys["AWS_SECRET_ACCESS_KEY"],
        }
        self.s3 = s3fs.S3FileSystem(use_listings_cache=False, **options)
        self.store = ma.Store(keys["MEDIA_ASSETS_STORE"], storage_options=options)

    def up(self, only):
        self._make_database()
        order = graphlib.TopologicalSorter({name: each.get("depends_on", ()) for name, each in self.services.items()})
        for name in (name for name in order.static_order() if name in (only or self.services)):
            self.start(name)
            if "healthcheck" in self.services[name]:
                wait_until(lambda name=name: self.is_healthy(name), 300)
            else:
                assert self._running.pop(name).wait(300) == 0, name

    def start(self, name):
        with (self.root / f"{name}.log").open("a") as log:
            self._running[name] = psutil.Popen(
                self._command(name),
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **(self._as_postgres() if name == "postgres" else self._as_service(name)),
            )

    def kill(self, name):
        """As when its container dies: it and all that it started, with no warning."""
        process = self._running.pop(name)
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGSTOP)
            family = [process, *process.children(recursive=True)]
            for each in family:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            psutil.wait_procs(family, 10)

    def down(self):
        for name in reversed(list(self._running)):
            self.kill(name)
        for log in sorted(self.root.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-8000:]}")

    def is_healthy(self, name):
        assert self._running[name].poll() is None, f"{name} stopped"
        check = self.services[name]["healthcheck"]["test"][1:]
        if name == "s3" and not self._has_weed:
            check = ["python", "-c", f"import socket; socket.create_connection(('127.0.0.1', {self._ports['8333']}))"]
        return subprocess.run(check, capture_output=True, timeout=120, **self._as_service(name)).returncode == 0

    def until(self, condition, seconds=600):
        """Wait, and meanwhile start again what has stopped by itself, as `restart: unless-stopped` does."""

        def holds():
            for name, process in list(self._running.items()):
                if process.poll() is not None and self.services[name]["restart"] == "unless-stopped":
                    self.start(name)
            return condition() or time.sleep(1)  # each look is a request to a server

        return wait_until(holds, seconds)

    def has_runs(self):
        """Whether the code server has a run's process, which it starts through multiprocessing."""
        with suppress(psutil.NoSuchProcess):
            return any("--multiprocessing-fork" in each.cmdline() for each in self._running["code"].children())

    def ask(self, query):
        url = f"http://127.0.0.1:{self._ports['3000']}/graphql"
        return httpx.post(url, json={"query": query}, timeout=120, trust_env=False).json()["data"]

    def _command(self, name):
        if name == "postgres":
            return ["postgres", "-D", "data", "-h", "127.0.0.1", "-p", self._ports["5432"], "-k", ""]
        if name != "s3":
            return self.services[name]["command"]
        if not self._has_weed:
            return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", self._ports["8333"]]
        inner = [f"-{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
        return [
            "weed",
            *self.services[name]["command"],
            *(f"{each}={free_port()}" for each in [*inner, "-s3.port.grpc"]),
        ]

    def _as_service(self, name):
        image = {"PATH": SEARCH_PATH, "DAGSTER_HOME": str(self.root / "dagster"), "DAGSTER_DISABLE_TELEMETRY": "1"}
        offline = {"HOME": str(self.root), "AWS_EC2_METADATA_DISABLED": "true"}
        return {"env": image | offline | self.services[name]["environment"], "cwd": self.root / "pipeline"}

    def _as_postgres(self):
        return {"env": {"PATH": SEARCH_PATH}, "cwd": self._database, "user": _DATABASE_USER}

    def _make_database(self):
        settings = self.services["postgres"]["environment"]
        Path(self._database, "password").write_text(settings["POSTGRES_PASSWORD"])
        if _DATABASE_USER:
            shutil.chown(self._database, _DATABASE_USER)
        owner = ["-U", settings["POSTGRES_USER"], "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run(["initdb", "-D", "data", "-E", "UTF8", "--no-sync", *owner], check=True, **self._as_postgres())
        create = f"CREATE DATABASE {settings['POSTGRES_DB']}".encode()
        subprocess.run(
            ["postgres", "--single", "-D", "data", "postgres"], input=create, check=True, **self._as_postgres()
        )


@contextmanager
def running(root, pipeline=None, only=()):
    """`pipeline` is the text of a pipeline.py to run in place of the one that is shipped, and `only` some services."""
    assert (IMAGE / "dagster").exists() and shutil.which("initdb", path=SEARCH_PATH), "run `make test-cluster`"
    with ExitStack() as cleanup:
        # Not under pytest's own folder, which another user cannot enter.
        topology = Topology(root, cleanup.enter_context(tempfile.TemporaryDirectory()))
        cleanup.callback(topology.down)
        if pipeline:
            (root / "pipeline" / "pipeline.py").write_text(pipeline)
        topology.up(only)
        yield topology
