"""Dagster's real webserver and daemon, started as a user starts them."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from media_assets_tests.support import free_port, wait_until


class Started:
    """A command that leads its own process group, as under a terminal."""

    def __init__(self, program, *arguments, on_ctrl_c=signal.SIG_DFL, **environment):
        self.log = Path(f"{program}.log").resolve()
        with self.log.open("w") as log:
            self.process = psutil.Popen(
                [Path(sys.executable).with_name(program), *map(str, arguments)],
                env=os.environ | {name: str(value) for name, value in environment.items()},
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, on_ctrl_c),
            )
        self._family = {self.process}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.alive():
            with suppress(psutil.NoSuchProcess):
                print("Still running:", *process.cmdline()[:8])
                process.kill()
        self.process.wait()
        print(self.log.read_text()[-20_000:])

    def alive(self):
        """It and all that it was seen to start."""
        found = set()
        for process in self._family:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    found |= {process, *process.children(recursive=True)}
        self._family |= found
        return found

    def press_ctrl_c(self):
        """Returns the exit status, once no process is left."""
        self.alive()
        os.killpg(self.process.pid, signal.SIGINT)
        wait_until(lambda: not self.alive())
        return self.process.wait()


class Server(Started):
    def __init__(self, *command, **environment):
        self.port = free_port()
        super().__init__(*command, "--port", self.port, **environment)

    def ask(self, query, **variables):
        url = f"http://127.0.0.1:{self.port}/graphql"
        answer = httpx.post(url, json={"query": query, "variables": variables}, timeout=120, trust_env=False).json()
        assert "errors" not in answer, answer
        return answer["data"]

    def stale(self):
        nodes = self.ask("{assetNodes {assetKey {path} staleStatus}}")["assetNodes"]
        return sorted("/".join(node["assetKey"]["path"]) for node in nodes if node["staleStatus"] == "STALE")

    def _is_ready(self):
        assert self.process.poll() is None, "it stopped"
        with suppress(httpx.TransportError):
            return self.ask("{assetNodes {id}}")["assetNodes"]


@contextmanager
def serving(*command, **environment):
    with Server(*command, **environment) as server:
        wait_until(server._is_ready, 300)
        yield server
