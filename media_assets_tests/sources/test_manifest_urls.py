"""Rows that name a web server. The `connections` fixture stops anything from leaving 127.0.0.1."""

import base64
import gzip
import logging
import socket
import ssl
import threading
from datetime import datetime
from functools import partial
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import media_assets as ma
from media_assets.sources.fetch.address_guard import is_public
from media_assets_tests.sources.running import errors, failures, results, run
from media_assets_tests.sources.web_server import answer, cut_short, dripping, stalled
from media_assets_tests.support import contents, files_under

YESTERDAY = "Fri, 01 Jan 2021 00:00:00 GMT"


@pytest.fixture
def fetch(load, web, pauses):
    def load_paths(*paths, **options):
        return load("url", *(web.url + path for path in paths), allow_hosts="127.0.0.1", **options)

    return load_paths


@pytest.fixture
def resolver(monkeypatch, connections):
    """Each name gives its lists of addresses in turn, and then the last one again."""
    names, fenced = {}, socket.getaddrinfo

    def resolve(host, port, *arguments, **options):
        if host not in names:
            return fenced(host, port, *arguments, **options)
        addresses = names[host].pop(0) if len(names[host]) > 1 else names[host][0]
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port)) for address in addresses]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return names


def test_an_unchanged_file_is_not_fetched_again(store, web, fetch):
    def dated(request):
        unchanged = request.headers["If-Modified-Since"] == YESTERDAY
        (answer(304) if unchanged else answer(200, b"d", {"Last-Modified": YESTERDAY}))(request)

    web.routes = {"/pets/a%20b.txt": b"a", "/dated": dated, "/plain": answer(200, b"p")}
    paths = ("/pets/a%20b.txt?size=large", "/dated", "/plain")
    fetch(*paths)
    assert (contents(store, "pets"), web.statuses()) == ({"pets/a b.txt": "a", "dated": "d", "plain": "p"}, [200] * 3)
    assert (results(fetch(*paths)), web.statuses()) == (["unchanged"] * 3, [200, 304, 304])

    web.routes |= {"/pets/a%20b.txt": b"A", "/plain": answer(200, b"P")}
    assert results(fetch(*paths)) == ["replaced", "unchanged", "replaced"]
    assert contents(store, "pets") == {"pets/a b.txt": "A", "dated": "d", "plain": "P"}


def test_one_file_s_etag_says_nothing_of_another(store, web, load):
    web.routes = {f"/{name}": answer(200, name.encode(), {"ETag": '"1"'}) for name in "ab"}
    for name in "ab":
        load("url,constraint_id", f"{web.url}/{name},1", allow_hosts="127.0.0.1")
    assert contents(store, "pets") == {"1": "b"}


def test_downloads_run_at_the_same_time(web, fetch):
    together = threading.Barrier(4, timeout=60)
    web.routes = {f"/{number}": lambda request: answer(200, b"%d" % together.wait())(request) for number in range(4)}
    assert results(fetch(*web.routes)) == ["added"] * 4


def test_a_404_is_a_bad_row_that_is_not_retried_and_loses_nothing(store, web, fetch, pauses):
    web.routes = {"/a": b"a", "/b": b"b"}
    fetch("/a", "/b")
    del web.routes["/a"]
    report = fetch("/a", "/b", prune=True)
    assert (results(report), pauses, contents(store, "pets")) == (["failed", "unchanged"], [], {"a": "a", "b": "b"})
    assert f"{web.url}/a answered 404 Not Found" in errors(report)[2]


def test_a_busy_server_is_given_the_time_that_it_asks_for(web, fetch, pauses):
    web.routes = {"/a": [answer(429, headers={"Retry-After": 7}), answer(503), b"a"]}
    assert results(fetch("/a")) == ["added"]
    assert pauses[0] == 7 and pauses[1] < 1

    web.routes = {"/b": answer(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})}
    assert ("429" in errors(fetch("/b"))[2], len(pauses)) == (True, 2)


@pytest.mark.parametrize(("fault", "cause"), [(cut_short, "complete"), (stalled, "stalled"), (dripping, "stalled")])
def test_part_of_a_body_is_never_stored(store, web, fetch, fault, cause):
    web.routes = {"/never": fault}
    assert cause in errors(fetch("/never", timeout=30 if fault is cut_short else 0.1))[2]
    assert contents(store, "pets") == {}


def test_a_body_that_was_cut_short_is_fetched_again(store, web, fetch):
    web.routes = {"/a": [cut_short, b"halfhalf"]}
    fetch("/a")
    assert contents(store, "pets") == {"a": "halfhalf"}


def test_redirects_are_followed_but_not_for_ever(store, web, fetch):
    moved = {"/a": "real", "/loop": "/loop", "/file": "file:///no/such/file"}
    web.routes = {"/real": b"a"} | {path: answer(302, headers={"Location": to}) for path, to in moved.items()}
    report = fetch(*moved)
    assert contents(store, "pets") == {"a": "a"}
    assert "redirects more than 10 times" in errors(report)[3]
    assert "not an http:// or https:// address" in errors(report)[4]


def test_the_size_limit_holds_whatever_the_server_announces(web, fetch):
    web.routes = {
        "/fits": b"x" * 100,
        "/announced": b"x" * 101,
        "/packed": answer(200, gzip.compress(b"x" * 10_000), {"Content-Encoding": "gzip"}),
    }
    report = fetch(*web.routes, max_bytes=100)
    assert results(report) == ["added", "failed", "failed"]
    assert all("larger than 100 bytes" in error for error in errors(report).values())


def test_a_host_that_is_not_allowed_is_not_connected_to(web, load, resolver, connections):
    resolver |= {"inner.test": [["127.0.0.1"]]}
    web.routes = {"/a": b"a"}
    rows = ("url", f"{web.url}/a", f"http://inner.test:{web.server_port}/b")
    for allowed in ((), ["127.0.0.1:1", "other.test"]):
        report = load(*rows, allow_hosts=allowed)
        assert ["allow_hosts" in error for error in errors(report).values()] == [True, True]
    assert not connections


def test_a_redirect_is_checked_like_a_row(web, load, resolver):
    resolver |= {"allowed.test": [["127.0.0.1"]]}
    web.routes = {"/a": answer(302, headers={"Location": f"{web.url}/inner"}), "/inner": b"secret"}
    report = load("url", f"http://allowed.test:{web.server_port}/a", allow_hosts="allowed.test")
    assert "127.0.0.1 is a loopback" in errors(report)[2]
    assert [(path, headers["Host"]) for path, _, headers in web.requests] == [("/a", f"allowed.test:{web.server_port}")]


def test_the_address_that_was_checked_is_the_one_that_is_used(store, web, load, resolver):
    resolver |= {"shifty.test": [["127.0.0.1"], []]}
    web.routes = {"/a": b"a"}
    load("url", f"http://shifty.test:{web.server_port}/a", allow_hosts="shifty.test")
    assert contents(store, "pets") == {"a": "a"}


def test_only_public_addresses_count_as_public():
    inner = "127.0.0.2 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 :: ::1 fe80::1 fd00::1"
    wrapped = "::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: ::10.0.0.1 fec0::1"
    assert not list(filter(is_public, f"{inner} {wrapped}".split()))
    assert all(map(is_public, ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"]))


def test_credentials_in_a_url_are_sent_to_its_host_and_kept_nowhere(
    store, web, folder, resolver, pauses, caplog, capfd
):
    caplog.set_level(logging.DEBUG)
    resolver |= {"other.test": [["127.0.0.1"]]}
    elsewhere = answer(302, headers={"Location": f"http://other.test:{web.server_port}/there"})
    web.routes = {"/a": b"a", "/short": cut_short, "/moved": elsewhere, "/there": b"t"}
    base = web.url.replace("//", "//ann:hunter2@")
    urls = [f"{base}/{path}?token=hunter2" for path in ("a", "lost", "short", "moved")]
    folder.write({"pets.csv": "\n".join(["url", *urls, "htp://ann:hunter2@host/x", "http://ann:hunter2/x"])})
    source = ma.manifest_source("pets", folder.root / "pets.csv", allow_hosts=["127.0.0.1", "other.test"])

    summary = ma.build(source)["pets"]

    sent = {path.partition("?")[0]: headers["Authorization"] for path, _, headers in web.requests}
    assert (sent["/a"], sent["/there"]) == (f"Basic {base64.b64encode(b'ann:hunter2').decode()}", None)
    assert (summary.added, summary.failed) == (2, 4)
    assert "hunter2" not in repr([caplog.text, capfd.readouterr(), failures(store, "pets"), files_under(store.url)])


def test_a_source_tries_a_failed_download_again_at_the_next_build(store, web, folder):
    folder.write({"pets.csv": f"url\n{web.url}/a\n"})
    source = ma.manifest_source("pets", folder.root / "pets.csv", allow_hosts="127.0.0.1")
    build = partial(run, source, store)
    assert build().failed == 1
    web.routes = {"/a": b"a"}
    assert ma.plan(source).will_run
    assert (build().added, failures(store, "pets"), ma.plan(source).will_run) == (1, {}, [])


def test_a_certificate_is_checked_against_the_name_and_not_the_address(store, web, load, resolver, pauses, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=good.test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2000, 1, 1), datetime(2100, 1, 1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("good.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    Path("server.pem").write_bytes(certificate.public_bytes(Encoding.PEM) + secret)
    monkeypatch.setenv("SSL_CERT_FILE", "server.pem")
    web.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    web.tls.load_cert_chain("server.pem")
    web.routes = {"/a": b"a", "/b": b"b"}
    resolver |= {"good.test": [["127.0.0.1"]], "bad.test": [["127.0.0.1"]]}

    urls = (f"https://good.test:{web.server_port}/a", f"https://bad.test:{web.server_port}/b")
    report = load("url", *urls, allow_hosts=list(resolver), concurrency=1)

    assert (contents(store, "pets"), "mismatch" in errors(report)[3]) == ({"a": "a"}, True)
