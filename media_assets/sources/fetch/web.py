"""Files on web servers.

Requests go straight to httpx's transport: its client would log whole URLs, and follow redirects past the guard.
"""

import base64
import hashlib
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from email.utils import parsedate_to_datetime

import httpx

from media_assets.failures import INVALID, MISSING, TRANSIENT
from media_assets.sources.fetch.address_guard import checked_addresses
from media_assets.sources.fetch.downloads import Body, FetchError, Remote

_PORTS = {"http": 80, "https": 443}
_MAX_REDIRECTS = 10
_HOSTS_KEPT = 100
_SLOWEST_BYTES_PER_S = 4096
_BUSY = frozenset({408, 425, 429, 500, 502, 503, 504})
_CONDITIONS = {"etag": "if-none-match", "last-modified": "if-modified-since"}
_HEADERS = {"user-agent": "media-assets", "accept": "*/*", "accept-encoding": "identity"}


def parsed(text: str, base: httpx.URL | None = None) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        url = base.join(text) if base else httpx.URL(text)
        if url.scheme in _PORTS and url.host and (url.port or 0) < 1 << 16:
            return url
    # What cannot be parsed is not repeated, since there is no telling which part is a password.
    what = "It redirects to what is" if base else "It is"
    raise FetchError(f"{what} not an http:// or https:// address. Correct the URL.", INVALID)


def shown(url: httpx.URL) -> str:
    """Without the user, the password and the query, which may hold a signature."""
    return str(url.copy_with(userinfo=b"", query=None, fragment=None))


class Web(Remote):
    def __init__(self, allowed_hosts: Collection[str], timeout: float) -> None:
        self._allowed, self._timeout = {host.lower() for host in allowed_hosts}, timeout
        self._tls, self._lock = httpx.create_ssl_context(), threading.Lock()
        self._transports: dict[str, httpx.HTTPTransport] = {}

    def is_unchanged(self, url: str, stamp: str) -> bool:
        about, validator, value = stamp.split(" ", 2) if stamp.count(" ") > 1 else ("", "", "")
        if about != _digest(url):
            return False
        with self._get(url, {_CONDITIONS[validator]: value}) as response:
            return response.status_code == httpx.codes.NOT_MODIFIED or _stamp(url, response) == stamp

    @contextmanager
    def open(self, url: str) -> Iterator[Body]:
        with self._get(url, {}) as response:
            if response.status_code == httpx.codes.NOT_MODIFIED:
                raise _refusal(url, response)
            length = response.headers.get("content-length", "")
            yield _stamp(url, response), int(length) if length.isdecimal() else None, self._blocks(response)

    def close(self) -> None:
        while self._transports:
            self._transports.popitem()[1].close()

    def _blocks(self, response: httpx.Response) -> Iterator[bytes]:
        """httpx times each read, so by itself it would wait for ever on a server that sends a byte now and then."""
        deadline = time.monotonic() + self._timeout
        for block in response.iter_bytes():
            if time.monotonic() > (deadline := deadline + len(block) / _SLOWEST_BYTES_PER_S):
                raise httpx.ReadTimeout("too slow")
            yield block

    @contextmanager
    def _get(self, text: str, conditions: dict[str, str]) -> Iterator[httpx.Response]:
        url = first = parsed(text)
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                with closing(self._send(url, conditions)) as response:
                    if response.has_redirect_location:  # a relative one keeps the password, and no other does
                        url = parsed(response.headers["location"], url)
                        continue
                    if response.status_code not in (httpx.codes.OK, httpx.codes.NOT_MODIFIED):
                        raise _refusal(text, response)
                    yield response
                    return
        except httpx.TimeoutException:
            raise FetchError(f"{shown(first)} stalled. Try again, or raise timeout.", TRANSIENT) from None
        except httpx.RequestError as error:
            raise FetchError(f"{shown(first)} could not be fetched: {error}. Try again later.", TRANSIENT) from None
        raise FetchError(f"{shown(first)} redirects more than {_MAX_REDIRECTS} times. Correct the URL.", INVALID)

    def _send(self, url: httpx.URL, conditions: dict[str, str]) -> httpx.Response:
        host = url.raw_host.decode()
        headers = {**_HEADERS, **conditions, "host": url.netloc.decode()}
        if url.userinfo:
            headers["authorization"] = "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        extensions = {"sni_hostname": host, "timeout": httpx.Timeout(self._timeout).as_dict()}

        def send_to(address: str) -> httpx.Response:
            pinned = url.copy_with(host=address, userinfo=b"")
            return self._transport(host).handle_request(
                httpx.Request("GET", pinned, headers=headers, extensions=extensions)
            )

        *others, last = checked_addresses(host, url.port or _PORTS[url.scheme], self._allowed)
        for address in others:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return send_to(address)
        return send_to(last)

    def _transport(self, host: str) -> httpx.HTTPTransport:
        """One for each name, so that a connection whose certificate was checked for one never serves another."""
        with self._lock:
            transport = self._transports.pop(host, None) or httpx.HTTPTransport(self._tls)
            self._transports[host] = transport
            if len(self._transports) > _HOSTS_KEPT:
                self._transports.pop(next(iter(self._transports))).close()  # a download that this cuts is retried
            return transport


def _digest(url: str) -> str:
    return hashlib.sha256(str(parsed(url).copy_with(userinfo=b"")).encode()).hexdigest()[:16]


def _stamp(url: str, response: httpx.Response) -> str | None:
    headers = response.headers
    # A file could change again within the second that it was last modified in, and keep that date.
    recent = headers.get("last-modified") == headers.get("date")
    for validator in ("etag",) if recent else _CONDITIONS:
        if (value := headers.get(validator)) and value.isascii():
            return f"{_digest(url)} {validator} {value}"
    return None


def _refusal(url: str, response: httpx.Response) -> FetchError:
    status = response.status_code
    told = f"{shown(parsed(url))} answered {status} {httpx.codes.get_reason_phrase(status)}."
    if status in _BUSY:
        return FetchError(f"{told} Try again later.", TRANSIENT, _seconds(response.headers.get("retry-after", "")))
    return FetchError(f"{told} Check the URL, and that it may be fetched.", MISSING)


def _seconds(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
