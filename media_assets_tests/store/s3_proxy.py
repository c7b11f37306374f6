"""A server in front of the mock S3, for what the mock does not do: regions, logins, permissions and archives."""

import http.client
import os
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def refusal(status, code, **headers):
    return status, headers, f"<Error><Code>{code}</Code><Message>It is {code}</Message></Error>".encode()


class Proxy(ThreadingHTTPServer):
    """`rule(request)` gives an answer of its own, or None to pass the request on. `request.relay()` is the mock's."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Request)
        self.url, self.requests, self.rule = f"http://127.0.0.1:{self.server_port}", [], lambda request: None


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def respond(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        signed = re.search(r"Credential=([^/]*)/\d+/([^/]*)/", self.headers.get("Authorization", ""))
        self.key_id, self.region = signed.groups() if signed else (None, None)
        self.server.requests.append(self)
        status, headers, body = self.server.rule(self) or self.relay()
        headers = {name.lower().replace("_", "-"): value for name, value in headers.items()}
        headers.pop("transfer-encoding", None)
        length = headers.get("content-length", 0) if self.command == "HEAD" else len(body)
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in (headers | {"content-length": length, "connection": "close"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    def relay(self):
        mock = http.client.HTTPConnection(os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"))
        signature = "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/s3/aws4_request, Signature=0"
        headers = {name.lower(): value for name, value in self.headers.items()} | {"authorization": signature}
        mock.request(self.command, self.path, self.body, headers)
        with mock.getresponse() as answer:
            return answer.status, dict(answer.getheaders()), answer.read()

    do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = respond


@contextmanager
def s3_proxy():
    with Proxy() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
