"""An S3 server that throttles, fails and drops connections, before or after it has acted."""

import http.client
import os
import random
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import media_assets as ma
from media_assets.nodes import runner
from media_assets.nodes.node import Request
from media_assets_tests.store.pipeline import assert_complete, double, upper
from media_assets_tests.support import upload

FAULTS = ("throttle", "500", "drop", "500 after", "drop after", "cut body")


@contextmanager
def proxy(share, seed):
    chance, made, upstream = random.Random(seed), Counter(), os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            self.close_connection = True
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = chance.choice(FAULTS) if chance.random() < share else None
            made[fault] += 1
            if fault not in ("throttle", "500", "drop"):
                server = http.client.HTTPConnection(upstream)
                server.request(self.command, self.path, body, dict(self.headers))
                answer = server.getresponse()
                status, headers, body = answer.status, answer.getheaders(), answer.read()
                server.close()
            if fault in ("drop", "drop after"):
                return
            if fault in ("throttle", "500", "500 after"):
                status, code = (503, "SlowDown") if fault == "throttle" else (500, "InternalError")
                body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
                headers = []
            headers = {"content-length": len(body)} | {name.lower(): value for name, value in headers}
            headers.pop("transfer-encoding", None)
            self.send_response_only(status)
            for name, value in (headers | {"connection": "close"}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body[: len(body) // 2] if fault == "cut body" else body)

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", made
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("share", "rounds"), [(0.08, 1), *(pytest.param(*size, marks=pytest.mark.long) for size in [(0.1, 6), (0.5, 2)])]
)
def test_a_build_finishes_or_fails_cleanly_and_blames_no_item(bucket, share, rounds):
    store, files, stopped = ma.Store(f"{bucket}/store"), {}, 0
    with proxy(share, seed=0) as (endpoint, made):
        # Without the client's own retries, more of the faults reach the store.
        options = {"endpoint_url": endpoint, "config_kwargs": {"retries": {"total_max_attempts": 1}}}
        for number in range(rounds):
            fresh = {f"{number + index}.txt": f"text {number} {index}" for index in range(4)}
            upload(store, "originals", fresh)
            files |= fresh
            unreliable = ma.Store(store.url, storage_options=options)
            for node in (upper, double):
                try:
                    list(runner.run(node, Request(unreliable.head())))
                except ma.MediaAssetsError:
                    stopped += 1
            if store.media_set("upper").exists():
                assert set(store.media_set("upper").failures()["cause"]) <= {"transient"}
            with suppress(ma.MediaAssetsError):
                unreliable.gc(keep_days=0, grace_hours=0)
            for node in (upper, double):
                list(runner.run(node, Request(store.head())))
            assert_complete(ma.Store(store.url), files)
    print(f"{stopped} builds stopped; requests by fault: {dict(made)}")
    assert made.total() > made[None]
