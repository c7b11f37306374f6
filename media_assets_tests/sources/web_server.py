"""A web server on loopback that answers as each test tells it to."""

import hashlib
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WebServer(ThreadingHTTPServer):
    """`routes` maps a path to bytes, to a function of the request, or to a list of these to use up in turn."""

    request_queue_size = 64
    tls = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes, self.requests, self.closing = {}, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def get_request(self):
        connection, client = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, client

    def statuses(self):
        """Those sent since the last time."""
        sent, self.requests = sorted(status for _, status, _ in self.requests), []
        return sent


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        route = self.server.routes.get(self.path.partition("?")[0], answer(404))
        if isinstance(route, list):
            route = route.pop(0) if len(route) > 1 else route[0]
        if isinstance(route, bytes):
            etag = f'"{hashlib.md5(route).hexdigest()}"'
            route = answer(304) if self.headers["If-None-Match"] == etag else answer(200, route, {"ETag": etag})
        with suppress(ConnectionError):
            route(self)

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_request(self, code, size=None):
        self.server.requests.append((self.path, int(code), self.headers))


def answer(status, body=b"", headers=None):
    def send(request):
        request.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(body)

    return send


def cut_short(request):
    answer(200, b"half", {"Content-Length": 8, "Connection": "close", "ETag": '"1"'})(request)


def stalled(request):
    answer(200, b"half", {"Content-Length": 8})(request)
    request.server.closing.wait()


def dripping(request):
    answer(200, headers={"Content-Length": 1 << 20})(request)
    while not request.server.closing.wait(0.02):
        request.wfile.write(b".")
