"""Objects on S3. Calls go to the client by bucket and key, since s3fs reads meanings into some paths."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from media_assets.errors import MediaAssetsError, SourceError
from media_assets.sources.downloads import BLOCK, Body, Refusal, Remote
from media_assets.sources.origin import DENIED, MISSING, TRANSIENT, UNREADABLE
from media_assets.sources.places import bucket_and_key
from media_assets.store.references import s3_reference
from media_assets.store.storage import s3_filesystem

REFERENCE_OPTIONS = ("profile", "endpoint_url")
_CREDENTIALS = "Check the AWS credentials: AWS_PROFILE, AWS_ACCESS_KEY_ID or storage_options."
_ENDPOINT = "Check the network, and the endpoint in AWS_ENDPOINT_URL or storage_options."
# By S3's error code, or by the name of botocore's exception. No object would get past these.
_FATAL = {
    **dict.fromkeys(("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"), _CREDENTIALS),
    **dict.fromkeys(("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound"), _CREDENTIALS),
    "EndpointConnectionError": _ENDPOINT,
}
_PERMISSIONS = ("Check that these credentials may use it.", DENIED)
_BUCKET = ("Check the bucket's name.", DENIED)
_KEY = ("Check the key.", MISSING)
_LASTING = {
    **dict.fromkeys(("AccessDenied", "AllAccessDisabled", "403"), _PERMISSIONS),
    **dict.fromkeys(("NoSuchBucket", "InvalidBucketName", "ParamValidationError"), _BUCKET),
    **dict.fromkeys(("NoSuchKey", "404"), _KEY),
    "InvalidObjectState": ("Restore it from the archive.", "archived"),
    "KeyTooLongError": ("Shorten the key.", UNREADABLE),
}


def stamp_of(etag: str, size: int) -> int:
    """An ETag is only ever compared: that of a multipart or encrypted object is no hash of its bytes."""
    text = f"{size}:{etag.strip(chr(34))}"
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)


class S3(Remote):
    def __init__(self, owner: str, options: Mapping[str, Any]) -> None:
        self._owner, self._options = owner, options

    @cached_property
    def fs(self) -> Any:
        return s3_filesystem(self._options)

    def call(self, method: str, url: str, **arguments: Any) -> Any:
        bucket, key = bucket_and_key(url)
        with self.failing(url):
            return self.fs.call_s3(method, Bucket=bucket, Key=key, **arguments)

    def head(self, url: str) -> Any:
        """None if there is no such object."""
        try:
            return self.call("head_object", url)
        except Refusal as refusal:
            if refusal.problem.cause != MISSING:
                raise
        return None

    def pages(self, root: str, **arguments: Any) -> Iterator[list[dict[str, Any]]]:
        """The objects under a prefix. A listing that fails at any page is an error, never a shorter list."""
        bucket, key = bucket_and_key(root)
        arguments |= {"Bucket": bucket, "Prefix": f"{key}/" if key else ""}
        try:
            while True:
                with self.failing(root):
                    page = self.fs.call_s3("list_objects_v2", **arguments)
                yield page.get("Contents", [])
                if not page.get("IsTruncated"):
                    return
                arguments["ContinuationToken"] = page["NextContinuationToken"]
        except Refusal as refusal:
            raise SourceError(f"{self._owner}: {refusal.problem.error} Nothing was changed.") from refusal

    def reference(self, url: str) -> str:
        return s3_reference(url, **{name: self._options.get(name) for name in REFERENCE_OPTIONS})

    def is_unchanged(self, url: str, stamp: str) -> bool:
        found = self.head(url)
        return found is not None and str(stamp_of(found["ETag"], found["ContentLength"])) == stamp

    @contextmanager
    def open(self, url: str) -> Iterator[Body]:
        from fsspec.asyn import sync

        found = self.call("get_object", url)
        body, size = found["Body"], found["ContentLength"]

        def blocks() -> Iterator[bytes]:
            with self.failing(url):  # the body itself raises if it ends short of its length
                yield from iter(lambda: sync(self.fs.loop, body.read, BLOCK), b"")

        try:
            yield str(stamp_of(found["ETag"], size)), size, blocks()
        finally:
            self.fs.loop.call_soon_threadsafe(body.close)

    @contextmanager
    def failing(self, url: str) -> Iterator[None]:
        try:
            yield
        except MediaAssetsError:
            raise
        except Exception as error:  # s3fs, botocore and aiohttp each have a family of their own
            response = getattr(error.__cause__, "response", None) or {}
            code = response.get("Error", {}).get("Code") or type(error).__name__
            told = f"{url} cannot be used: {str(error).rstrip('.') or code}."
            if code in _FATAL:
                raise SourceError(f"{self._owner}: {told} {_FATAL[code]}") from error
            remedy, cause = _LASTING.get(code, ("Try again later.", TRANSIENT))
            raise Refusal(f"{told} {remedy}", cause) from error
