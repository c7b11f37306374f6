"""A Ray head and worker nodes as processes on this machine."""

import os
import secrets
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil
import tenacity

from media_assets_tests.support import free_port, wait_for_port

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray then takes loopback for its address. Otherwise it learns one by opening a socket towards a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_CLIENT_RECONNECT_GRACE_PERIOD": "5",
    "RAY_worker_niceness": "0",  # at Ray's 15, a busy machine starves the workers
    "RAY_enable_metrics_collection": "0",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "120000",
}
_WORKER = "-m media_assets.compute.worker"
_EVERY_NODE = {
    "node_ip_address": "127.0.0.1",
    "resources": {"TPU": 0},  # on finding one, Ray would ask a cloud's metadata server about it
}


class Node:
    def __init__(self, started, options):
        self.options = options
        self._roots = [psutil.Process(each.process.pid) for kind in started.all_processes.values() for each in kind]

    def processes(self):
        found = []
        for root in self._roots:
            with suppress(psutil.NoSuchProcess):
                found += [root, *root.children(recursive=True)]
        return found

    def running(self, command):
        found = []
        for each in self.processes():
            with suppress(psutil.NoSuchProcess):
                found += [each] if command in " ".join(each.cmdline()) else []
        return found

    def kill(self):
        """The youngest processes first, so that actors may see their workers die."""
        for each in reversed(self.processes()):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        psutil.wait_procs(self._roots)


class RayCluster:
    """Each of `nodes` is the options of a worker node. The head runs no work."""

    def __init__(self, *nodes):
        interfaces = [name for name, status in psutil.net_if_stats().items() if status.isup]
        assert interfaces == ["lo"], "Ray runs only where there is no network: use cluster/isolated.sh"
        self._options, self.nodes, self.head, self.kills = nodes, [], None, 0

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))  # its sockets' paths must be short
        os.environ.update(_SETTINGS, RAY_TMPDIR=str(self.folder))
        from ray.cluster_utils import Cluster  # it reads the settings as it is imported

        # Without this file the head asks three clouds' metadata servers where it is, even with statistics off.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        self._cluster, port = Cluster(shutdown_at_exit=False), free_port()
        try:
            with mock.patch.dict(os.environ, HOME=str(self.folder)):
                self.head = self._start({"num_cpus": 0, "include_dashboard": False, "ray_client_server_port": port})
            self.address, self.direct_address = f"ray://127.0.0.1:{port}", self._cluster.address
            for each in self._options:
                self.add(**each)
            wait_for_port(port)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        import ray

        ray.shutdown()
        for node in filter(None, [*self.nodes, self.head]):
            node.kill()
        for each in psutil.Process().children():  # what is left of a node that did not start in time
            with suppress(psutil.NoSuchProcess):
                if str(self.folder) in " ".join(each.cmdline()):
                    each.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def add(self, **options):
        # Its own settings lead nowhere, so a worker reaches S3 only if it is told how.
        own = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "AWS_ACCESS_KEY_ID": "the-nodes-own"}
        self.nodes.append(node := self._start(options | {"env_vars": own | options.get("env_vars", {})}))
        return node

    def kill(self, node):
        self.nodes.remove(node)
        node.kill()
        self.kills += 1

    def node_of(self, pid):
        return next(node for node in self.nodes if pid in [each.pid for each in node.processes()])

    @tenacity.retry(stop=tenacity.stop_after_attempt(3), reraise=True)  # Ray gives a node 30 s, however busy we are
    def _start(self, options):
        return Node(self._cluster.add_node(**_EVERY_NODE | options), options)

    @contextmanager
    def losing_a_node(self):
        """Kills the first node that is given tasks, and starts another.

        The node goes while its worker is still starting, so a test that counts calls counts the same.
        """
        done = threading.Event()

        def watch():
            while not done.wait(0.05):
                if node := next((node for node in self.nodes if node.running(_WORKER)), None):
                    self.kill(node)
                    self.add(**node.options)
                    return

        with ThreadPoolExecutor(1) as thread:
            watching = thread.submit(watch)
            try:
                yield
            finally:
                done.set()
        watching.result()
