"""Objects on S3. Calls go to the client by bucket and key, since s3fs reads meanings into some paths."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from media_assets.errors import MediaAssetsError, SourceError
from media_assets.failures import ARCHIVED, DENIED, MISSING, TRANSIENT, UNREADABLE
from media_assets.sources.fetch.downloads import BLOCK, Body, FetchError, Remote
from media_assets.sources.places import bucket_and_key
from media_assets.store.objects.references import s3_reference
from media_assets.store.objects.s3_client import error_code, general_remedy, s3_filesystem

REFERENCE_OPTIONS = ("profile", "endpoint_url")
_ACTIONS = {"list_objects_v2": "s3:ListBucket", "delete_object": "s3:DeleteObject"}
_ACTIONS |= dict.fromkeys(("get_object", "head_object"), "s3:GetObject")
_ARCHIVES = ("GLACIER", "DEEP_ARCHIVE")
_PERMISSIONS = ("Check that these credentials may use it, with {action}.", DENIED)
_BUCKET = ("Check the bucket's name.", DENIED)
_KEY = ("Check the key.", MISSING)
_LASTING = {
    **dict.fromkeys(("AccessDenied", "AllAccessDisabled", "403"), _PERMISSIONS),
    **dict.fromkeys(("NoSuchBucket", "InvalidBucketName", "ParamValidationError"), _BUCKET),
    **dict.fromkeys(("NoSuchKey", "404"), _KEY),
    "InvalidObjectState": ("Restore it from the archive, and the next build takes it.", ARCHIVED),
    "KeyTooLongError": ("Shorten the key.", UNREADABLE),
}


def stamp_of(etag: str, size: int) -> int:
    """An ETag is only ever compared: that of a multipart or encrypted object is no hash of its bytes."""
    text = f"{size}:{etag.strip(chr(34))}"
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)


class S3(Remote):
    def __init__(self, owner: str, options: Mapping[str, Any]) -> None:
        self._owner, self._options = owner, options

    @property
    def fs(self) -> Any:
        return s3_filesystem(self._options)

    def call(self, method: str, url: str, **arguments: Any) -> Any:
        bucket, key = bucket_and_key(url)
        with self.failing(url, method):
            return self.fs.call_s3(method, Bucket=bucket, Key=key, **arguments)

    def head(self, url: str) -> Any:
        """None if there is no such object."""
        try:
            return self.call("head_object", url)
        except FetchError as refusal:
            if refusal.failure.cause == MISSING:
                return None
            if refusal.failure.cause == TRANSIENT:  # the answer to a HEAD has no body to say that a login has lapsed
                with suppress(FetchError):
                    self.call("get_object", url, IfMatch='"nothing"')["Body"].close()
            raise

    def is_archived(self, url: str, listed: Mapping[str, Any]) -> bool:
        """Whether an object that was refused as archived would be again. `listed` has its `RestoreStatus`."""
        if listed.get("StorageClass") == "INTELLIGENT_TIERING":  # no listing tells its tier
            with suppress(FetchError):
                return "ArchiveStatus" in (self.head(url) or {})
        return listed.get("StorageClass") in _ARCHIVES and listed.get("RestoreStatus", {}).get(
            "IsRestoreInProgress", True
        )

    def pages(self, root: str, **arguments: Any) -> Iterator[list[dict[str, Any]]]:
        """The objects under a prefix. A listing that fails at any page is an error, never a shorter list."""
        bucket, key = bucket_and_key(root)
        arguments |= {"Bucket": bucket, "Prefix": f"{key}/" if key else ""}
        try:
            while True:
                with self.failing(root, "list_objects_v2"):
                    page = self.fs.call_s3("list_objects_v2", **arguments)
                yield page.get("Contents", [])
                if not page.get("IsTruncated"):
                    return
                arguments["ContinuationToken"] = page["NextContinuationToken"]
        except FetchError as refusal:
            raise SourceError(f"{self._owner}: {refusal.failure.error} Nothing was changed.") from refusal

    def reference(self, url: str) -> str:
        return s3_reference(url, **{name: self._options.get(name) for name in REFERENCE_OPTIONS})

    def is_unchanged(self, url: str, stamp: str) -> bool:
        found = self.head(url)
        return found is not None and str(stamp_of(found["ETag"], found["ContentLength"])) == stamp

    @contextmanager
    def open(self, url: str) -> Iterator[Body]:
        from fsspec.asyn import sync

        loop, found = self.fs.loop, self.call("get_object", url)
        body, size = found["Body"], found["ContentLength"]

        def blocks() -> Iterator[bytes]:
            with self.failing(url, "get_object"):  # the body itself raises if it ends short of its length
                yield from iter(lambda: sync(loop, body.read, BLOCK), b"")

        try:
            yield str(stamp_of(found["ETag"], size)), size, blocks()
        finally:
            loop.call_soon_threadsafe(body.close)

    @contextmanager
    def failing(self, url: str, method: str) -> Iterator[None]:
        try:
            yield
        except MediaAssetsError:
            raise
        except Exception as error:  # s3fs, botocore and aiohttp each have a family of their own
            code = error_code(error)
            told = f"{url} cannot be used: {str(error).strip().rstrip('.') or code}."
            if remedy := general_remedy(error):
                raise SourceError(f"{self._owner}: {told} {remedy}") from error
            remedy, cause = _LASTING.get(code, ("Try again later.", TRANSIENT))
            raise FetchError(f"{told} {remedy.format(action=_ACTIONS.get(method, 's3:PutObject'))}", cause) from error
