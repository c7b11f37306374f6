"""What is particular to S3 and Google Cloud Storage, as a folder and in a manifest."""

import json
import sys
from urllib.parse import parse_qs, urlsplit

import pytest

import media_assets as ma
from media_assets.sources.fetch import gcs
from media_assets.sources.fetch.s3 import S3
from media_assets_tests.sources.places import BucketPlace
from media_assets_tests.sources.running import commits, errors, failures, results, run
from media_assets_tests.sources.web_server import answer, cut_short
from media_assets_tests.support import contents


@pytest.fixture
def place(s3, bucket):
    return BucketPlace(s3, f"{bucket}/place")


@pytest.fixture
def downloads(monkeypatch):
    noted, download = [], S3.open
    monkeypatch.setattr(S3, "open", lambda s3, url: noted.append(url.rpartition("/")[2]) or download(s3, url))
    return noted


def s3_error(status, code):
    return answer(status, f"<Error><Code>{code}</Code><Message>It is {code}</Message></Error>".encode())


def listing(*keys, more=False):
    found = "".join(f'<Contents><Key>{key}</Key><ETag>"1"</ETag><Size>8</Size></Contents>' for key in keys)
    end = f"<IsTruncated>{str(more).lower()}</IsTruncated><NextContinuationToken>next</NextContinuationToken>"
    return answer(200, f"<ListBucketResult>{found}{end}</ListBucketResult>".encode())


WHOLE = answer(200, b"halfhalf", {"ETag": '"1"'})


@pytest.fixture
def staged(web):
    """A source on a server of its own, which answers as a test tells it to."""
    return ma.folder_source("files", "s3://staged", storage_options={"endpoint_url": web.url})


def test_folder_markers_and_neighbouring_prefixes_are_no_files(store, place, s3, bucket):
    place.write({"": "", "sub/": "", "sub_$folder$": "", "sub/a?versionId=1": "a", "odd//b": "b"})
    s3.pipe_file(f"{bucket}/place-too/c", b"c")
    run(ma.folder_source("files", f"{place.url}/"), store)
    assert (contents(store, "files"), list(failures(store, "files"))) == ({"sub/a?versionId=1": "a"}, ["odd//b"])


def test_a_multipart_upload_of_the_same_bytes_is_read_once_and_is_no_change(store, place, downloads):
    source = ma.folder_source("files", place.url)
    place.write({"a": "a"})
    run(source, store)
    upload = {"UploadId": place.call("create_multipart_upload", "a")["UploadId"]}
    part = {"PartNumber": 1, "ETag": place.call("upload_part", "a", PartNumber=1, Body=b"a", **upload)["ETag"]}
    assert "-1" in place.call("complete_multipart_upload", "a", MultipartUpload={"Parts": [part]}, **upload)["ETag"]
    run(source, store)
    run(source, store)
    assert (downloads, store.media_set("files").version) == (["a", "a"], 1)


def test_every_page_of_a_listing_counts_and_a_failed_one_deletes_nothing(store, web, staged):
    web.routes = {"/staged": [listing("a", more=True), listing("b")], "/staged/a": WHOLE, "/staged/b": WHOLE}
    assert run(staged, store).added == 2
    assert "continuation-token=next" in web.requests[1][0]

    web.routes["/staged"] = [listing("a", more=True), s3_error(403, "AccessDenied")]
    with pytest.raises(
        ma.SourceError, match=r"files: s3://staged .*credentials may use it, with s3:ListBucket. Nothing was changed"
    ):
        run(staged, store)
    assert len(store.media_set("files")) == 2


def test_an_object_s_trouble_is_retried_or_reported_and_the_rest_arrives(store, web, staged, pauses):
    web.routes = {
        "/staged": listing("busy", "denied", "short", "once"),
        "/staged/busy": [s3_error(503, "SlowDown"), WHOLE],
        "/staged/denied": s3_error(403, "AccessDenied"),
        "/staged/short": cut_short,
        "/staged/once": [cut_short, WHOLE],
    }
    run(staged, store)
    assert contents(store, "files") == {"busy": "halfhalf", "once": "halfhalf"}
    assert set(failures(store, "files")) == {"denied", "short"}

    web.routes |= {"/staged/denied": WHOLE, "/staged/short": WHOLE}
    assert (ma.build(staged)["files"].added, failures(store, "files")) == (2, {})


def test_a_wrong_bucket_or_credential_is_one_message_and_changes_nothing(store, s3, web, staged, load):
    with pytest.raises(ma.SourceError, match="Check the bucket's name"):
        run(ma.folder_source("files", "s3://no-such-bucket/x"), store)
    with pytest.raises(ma.SourceError, match="Check the bucket's name"):
        load("s3_url", "s3://no-such-bucket/a", "s3://no-such-bucket/b")

    web.routes = dict.fromkeys(("/staged", "/staged/a"), s3_error(403, "InvalidAccessKeyId"))
    with pytest.raises(ma.SourceError, match="Check the AWS credentials"):
        run(staged, store)
    with pytest.raises(ma.SourceError, match="Check the AWS credentials"):
        load("s3_url", "s3://staged/a", storage_options={"endpoint_url": web.url})
    assert commits(store) == 0


def test_a_source_has_its_own_endpoint_and_credentials(bucket, web):
    store = ma.Store(f"{bucket}/store")
    web.routes = {"/staged": listing("a"), "/staged/a": WHOLE}
    options = {"endpoint_url": web.url, "key": "other-key", "secret": "other-secret"}
    run(ma.folder_source("files", "s3://staged", storage_options=options), store)
    assert contents(store, "files") == {"a": "halfhalf"}
    assert ["other-key" in headers["Authorization"] for _, _, headers in web.requests] == [True, True]

    with pytest.raises(ma.DefinitionError, match="not key, secret"):
        ma.folder_source("files", "s3://staged", copy=False, storage_options=options)
    run(ma.folder_source("referenced", "s3://staged", copy=False, storage_options={"endpoint_url": web.url}), store)
    assert contents(store, "referenced") == {"a": "halfhalf"}


def test_s3_rows_are_fetched_when_they_change(store, place, load, downloads):
    place.write({"a #1.txt": "a", "b.txt": "b"})
    rows = ("s3_url", f"{place.url}/a #1.txt", f"{place.url}/b.txt", f"{place.url}/lost", "https://b/c")
    report = load(*rows)
    assert "Check the key" in errors(report)[4] and "s3://bucket/key" in errors(report)[5]

    place.write({"b.txt": "B"})
    downloads.clear()
    assert (results(load(*rows[:3])), downloads) == (["unchanged", "replaced"], ["b.txt"])
    assert contents(store, "pets") == {"place/a #1.txt": "a", "place/b.txt": "B"}


def test_gs_rows_are_fetched_by_generation_and_in_ranges(store, web, load, monkeypatch):
    monkeypatch.setattr(gcs, "_RANGE", 4)
    options, fetched = {"storage_options": {"endpoint_url": web.url, "token": "anon", "project": "test"}}, []

    def serve(data, generation):
        def download(request):
            first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
            fetched.extend(parse_qs(urlsplit(request.path).query)["generation"])
            answer(206, data[first : last + 1])(request)

        described = {"kind": "storage#object", "name": "a.txt", "size": str(len(data)), "generation": generation}
        web.routes["/storage/v1/b/pets/o/a.txt"] = answer(200, json.dumps(described).encode())
        web.routes["/download/storage/v1/b/pets/o/a.txt"] = download

    rows = ("gs_url", "gs://pets/a.txt", "gs://pets/lost.txt")
    serve(b"0123456789", "1")
    assert "no object gs://pets/lost.txt" in errors(load(*rows, **options))[3]
    assert (results(load(*rows[:2], **options)), fetched) == (["unchanged"], ["1"] * 3)
    assert contents(store, "pets") == {"a.txt": "0123456789"}
    serve(b"9876543210", "2")
    assert results(load(*rows[:2], **options)) == ["replaced"]

    web.routes["/storage/v1/b/pets/o/a.txt"] = answer(401, b'{"error": {"code": 401, "message": "Anonymous caller"}}')
    with pytest.raises(ma.SourceError, match="GOOGLE_APPLICATION_CREDENTIALS"):
        load(*rows[:2], **options)


def test_gs_rows_name_the_extra_that_they_need(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs.core", None)
    with pytest.raises(ma.MissingExtraError, match=r"\[gcs\]"):
        load("gs_url", "gs://pets/a.txt")
