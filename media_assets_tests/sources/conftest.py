import ctypes
import os
import socket
import threading

import pytest

import media_assets as ma
from media_assets.sources.fetch import downloads
from media_assets.sources.manifest import locations
from media_assets_tests.sources.places import BucketPlace, LocalPlace
from media_assets_tests.sources.web_server import WebServer


@pytest.fixture(autouse=True)
def connections(monkeypatch):
    """Every address that was connected to. Whatever the product does, only 127.0.0.1 is looked up or reached."""
    connect, resolve, reached, stopped = socket.socket.connect, socket.getaddrinfo, [], []

    def check(host):
        if host != "127.0.0.1":
            stopped.append(host)
            raise OSError(f"the tests do not reach {host}")

    def fenced_connect(self, address):
        if self.family != socket.AF_UNIX:
            check(address[0])
            reached.append(address)
        return connect(self, address)

    def fenced_resolve(host, *arguments, **options):
        check(host)
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket.socket, "connect", fenced_connect)
    monkeypatch.setattr(socket, "getaddrinfo", fenced_resolve)
    yield reached
    assert not stopped


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path):
    """A folder, once on disk and once in a bucket."""
    if request.param == "local":
        return LocalPlace(tmp_path / "place")
    return BucketPlace(request.getfixturevalue("s3"), f"{request.getfixturevalue('bucket')}/place")


@pytest.fixture
def permissions_apply():
    """Root passes over file permissions by two capabilities, which this thread does without for a while."""
    if os.geteuid():
        yield
        return
    libc = ctypes.CDLL(None)
    header, capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, capabilities) == 0
    effective = capabilities[0]
    capabilities[0] &= ~0b110  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH
    assert libc.capset(header, capabilities) == 0
    yield
    capabilities[0] = effective
    assert libc.capset(header, capabilities) == 0


@pytest.fixture
def web():
    with WebServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    """The waits between attempts at a download, which are noted and not waited."""
    noted = []
    monkeypatch.setattr(downloads._retrying(), "sleep", noted.append)
    return noted


@pytest.fixture
def load(store, folder, monkeypatch):
    """Saves lines as the manifest in `folder`, and loads it into the set `pets`."""
    monkeypatch.setattr(locations, "SETTLE_S", 0)

    def save_and_load(*lines, name="pets", dry_run=False, confirm_delete=False, **options):
        folder.write({"pets.csv": lines[0] if isinstance(lines[0], bytes) else "".join(f"{line}\n" for line in lines)})
        source = ma.manifest_source(name, folder.root / "pets.csv", **options)
        return source.load(store, dry_run=dry_run, confirm_delete=confirm_delete)

    return save_and_load
