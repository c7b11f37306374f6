"""S3 as it is in a real account: other regions, logins that lapse, narrow permissions and archives."""

import io
import json
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
import pytest

import media_assets as ma
from media_assets.errors import StoreError
from media_assets.store.objects import s3_client, uploads
from media_assets.store.rows import segments
from media_assets_tests.sources.running import failures, run
from media_assets_tests.store.s3_proxy import refusal, s3_proxy
from media_assets_tests.support import contents, upload
from media_assets_tests.transforms.test_virtual_tables import Reader, write_delta


@pytest.fixture
def proxy(s3):
    with s3_proxy() as server:
        yield server


@pytest.fixture
def put(s3, bucket):
    def put(key, data=b"data", **described):
        s3.call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key=key, Body=data, **described)

    return put


@pytest.fixture
def profile(monkeypatch):
    """Writes the default profile, which takes the place of the variables."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", os.path.abspath("config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.path.abspath("credentials"))

    def write(file, section="default", **settings):
        Path(file).write_text(f"[{section}]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items()))

    return write


def only_in(region):
    moved = refusal(301, "PermanentRedirect", x_amz_bucket_region=region)
    return lambda request: None if request.region == region else moved


def large_table(url, monkeypatch, **options):
    """Polars reads it by itself."""
    monkeypatch.setattr(segments, "_READ_WHOLE_BYTES", 0)
    with ma.Store(url, storage_options=options).table("numbers").write() as out:
        out.write_dataframe(pl.DataFrame({"n": [1, 2]}))
    return lambda: ma.Store(url, storage_options=options).table("numbers").dataframe()["n"].to_list()


def test_a_large_table_is_read_from_a_bucket_in_another_region(bucket, proxy, monkeypatch):
    proxy.rule = only_in("eu-north-1")
    assert large_table(f"{bucket}/store", monkeypatch, endpoint_url=proxy.url)() == [1, 2]
    assert any("polars" in request.headers["User-Agent"] for request in proxy.requests)


def test_a_profile_s_region_holds_where_the_bucket_is_part_of_the_host_name(bucket, proxy, request, monkeypatch):
    """That is how Amazon is addressed. The name is never looked up, since the requests go by way of a proxy."""

    def by_host(request):
        url = urlsplit(request.path)
        request.path = f"/{url.hostname.removesuffix('.localhost')}{url.path}?{url.query}"
        request.headers.replace_header("Host", "127.0.0.1")
        return None if (request.key_id, request.region) == ("work", "eu-west-3") else refusal(403, "AccessDenied")

    write_delta(f"{bucket}/t", {"n": [1]})
    profile = request.getfixturevalue("profile")
    profile("config", "profile work", region="eu-west-3")
    profile("credentials", "work", aws_access_key_id="work", aws_secret_access_key="secret")
    monkeypatch.setenv("AWS_PROFILE", "work")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    proxy.rule = by_host
    config = {"s3": {"addressing_style": "virtual"}, "proxies": {"http": proxy.url}}
    options = {"endpoint_url": f"http://localhost:{proxy.server_port}", "config_kwargs": config}
    assert large_table(f"{bucket}/a b/store", monkeypatch, **options)() == [1, 2]
    assert Reader(ma.Store(), f"{bucket}/t", storage_options=options).build() == [("snapshot", [(1,)])]


OWN_KEYS = {"aws_access_key_id": "own", "aws_secret_access_key": "secret"}
OPTIONS = {
    "anon": ({"anon": True}, lambda request: request.key_id is None),
    "payer": ({"requester_pays": True}, lambda request: request.headers["x-amz-request-payer"] == "requester"),
    "key": ({"key": "own", "secret": "secret"}, lambda request: request.key_id == "own"),
    "client": (
        {"client_kwargs": OWN_KEYS},
        lambda request: request.key_id == "own" and not request.headers["x-amz-security-token"],
    ),
    "region": ({}, lambda request: request.region == "eu-north-1"),
}


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize("kind", ["csv", "parquet", "delta"])
def test_every_reader_of_a_virtual_table_gets_the_same_options(store, bucket, put, proxy, monkeypatch, kind, case):
    options, is_right = OPTIONS[case]
    if kind == "delta":
        write_delta(f"{bucket}/t", {"n": [1]})
    else:
        getattr(pl.DataFrame({"n": [1]}), f"write_{kind}")(buffer := io.BytesIO())
        put(f"t/a.{kind}", buffer.getvalue())
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-the-environment")
    denied = refusal(403, "AccessDenied")
    proxy.rule = only_in("eu-north-1") if case == "region" else lambda request: None if is_right(request) else denied
    reader = Reader(store, f"{bucket}/t", storage_options={"endpoint_url": proxy.url, **options})
    assert reader.build() == [("snapshot", [(1,)])]


def test_renewed_keys_are_used_without_a_restart(bucket, put, proxy, profile, monkeypatch):
    def log_in(key):
        profile("credentials", aws_access_key_id=key, aws_secret_access_key="secret")
        proxy.rule = lambda request: None if request.key_id == key else refusal(400, "ExpiredToken")

    monkeypatch.setattr(s3_client, "_KEYS_GOOD_FOR_S", 0)
    options = {"endpoint_url": proxy.url}
    store = ma.Store(f"{bucket}/store", storage_options=options)
    source = ma.folder_source("files", f"{bucket}/in", copy=False, storage_options=options)
    log_in("first")
    put("in/a")
    run(source, store)
    read_table = large_table(store.url, monkeypatch, **options)
    assert read_table() == [1, 2]

    proxy.rule = lambda request: refusal(400, "ExpiredToken")
    with pytest.raises(StoreError, match="log in again"):
        store.sets()

    log_in("the-second")
    put("in/b")
    run(source, store)
    assert (contents(store, "files"), read_table()) == ({"a": "data", "b": "data"}, [1, 2])


def test_a_login_that_lapses_during_an_ingest_is_one_error(store, bucket, put, proxy, profile):
    for number in range(20):
        put(f"in/{number}")
    # As with SSO, the keys are short-lived, and botocore asks for new ones before each request.
    soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 300))
    Path("login.json").write_text(
        json.dumps({"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "SessionToken": "c", "Expiration": soon})
    )
    profile("config", credential_process=f"cat {os.path.abspath('login.json')}")
    proxy.rule = lambda request: Path("login.json").unlink(missing_ok=True) if "/in/" in request.path else None
    with pytest.raises(ma.SourceError, match=r"^files: .* log in again"):
        run(ma.folder_source("files", f"{bucket}/in", storage_options={"endpoint_url": proxy.url}), store)
    assert not store.sets()


def test_a_login_that_lapses_during_an_export_is_one_error(store, bucket, proxy):
    upload(store, "files", {"a": "a"})
    proxy.rule = lambda request: refusal(400, "ExpiredToken") if "/out/a" in request.path else None
    with pytest.raises(ma.SourceError, match="log in again"):
        run(ma.folder_export("site", "files", f"{bucket}/out", storage_options={"endpoint_url": proxy.url}), store)


def test_without_list_bucket_the_error_names_that_permission(store, bucket, put, proxy):
    def without_listing(request):
        answer = request.relay()
        return refusal(403, "AccessDenied") if answer[0] == 404 or "list-type" in request.path else answer

    put("in/a.csv")
    proxy.rule, options = without_listing, {"storage_options": {"endpoint_url": proxy.url}}
    with pytest.raises(StoreError, match="s3:ListBucket"):
        upload(ma.Store(f"{bucket}/store", **options), "files", {"a": "a"})
    with pytest.raises(ma.SourceError, match="s3:ListBucket"):
        run(ma.folder_source("files", f"{bucket}/in", **options), store)
    with pytest.raises(ma.MediaAssetsError, match="s3:ListBucket"):
        Reader(store, f"{bucket}/in", **options).build()


@pytest.mark.parametrize("storage_class", ["GLACIER", "DEEP_ARCHIVE", "INTELLIGENT_TIERING"])
def test_an_archived_object_is_reported_once_and_taken_when_restored(store, bucket, put, proxy, storage_class):
    def archive(request):
        if request.path.endswith("/cold") and state != "restored":
            if request.command == "GET":
                return refusal(403, "InvalidObjectState")
            return 200, {"x-amz-archive-status": "ARCHIVE_ACCESS"}, b""
        status, headers, body = request.relay()
        listed = f"<StorageClass>{storage_class}</StorageClass>"
        if state != "archived" and request.headers["x-amz-optional-object-attributes"] == "RestoreStatus":
            busy = str(state == "restoring").lower()
            listed += f"<RestoreStatus><IsRestoreInProgress>{busy}</IsRestoreInProgress></RestoreStatus>"
        return status, headers, body.replace(b"<StorageClass>STANDARD</StorageClass>", listed.encode())

    def downloads():
        return sum(request.command == "GET" and request.path.endswith("/cold") for request in proxy.requests)

    put("in/cold")
    put("in/readable")  # some servers have these classes, and no need to restore
    proxy.rule, state = archive, "archived"
    source = ma.folder_source("files", f"{bucket}/in", storage_options={"endpoint_url": proxy.url})
    run(source, store)
    for state in ("archived", "restoring"):  # noqa: B007
        assert not source.pending(store.head()).reason
        run(source, store)
        assert "Restore it" in failures(store, "files")["cold"]
        assert (downloads(), list(contents(store, "files"))) == (1, ["readable"])

    state = "restored"
    assert source.pending(store.head()).items == 1
    run(source, store)
    assert (len(contents(store, "files")), failures(store, "files")) == (2, {})


def test_a_key_that_looks_like_a_version_is_read_by_reference(store, bucket, put):
    put("in/a", b"other")
    put("in/a?versionId=1", b"mine")
    put("in/empty?versionId=1", b"")
    run(ma.folder_source("files", f"{bucket}/in", copy=False), store)
    assert contents(store, "files") == {"a": "other", "a?versionId=1": "mine", "empty?versionId=1": ""}


def test_sixteen_objects_are_fetched_at_once(store, bucket, put, proxy):
    together = threading.Barrier(16, timeout=10)

    def wait_for_the_others(request):
        if "/in/" in request.path:
            with suppress(threading.BrokenBarrierError):
                together.wait()

    for number in range(16):
        put(f"in/{number}")
    proxy.rule = wait_for_the_others
    run(ma.folder_source("files", f"{bucket}/in", storage_options={"endpoint_url": proxy.url}), store)
    assert not together.broken and len(store.media_set("files")) == 16


@pytest.mark.parametrize(("size", "known"), [(90_000, False), (5_120_000, True), (5_120_000, False)])
def test_parts_are_equal_wherever_they_can_be_and_never_too_many(monkeypatch, size, known):
    """A byte stands for a MiB."""

    def call(method, Body=b"", **_):
        parts.extend([len(Body)] if method == "upload_part" else [])
        return {"UploadId": "1", "ETag": "1"}

    monkeypatch.setattr(uploads, "PART_BYTES", 16)
    parts, sending = [], uploads.Upload(call, size if known else None)
    sending.write(bytes(size + 200))  # with its seal
    sending.finish()
    assert sum(parts) == size + 200 and len(parts) <= 10_000
    assert (len(set(parts[:-1])) == 1) == (known or size < 96_000)
