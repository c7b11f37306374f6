"""The one way to S3: a client that follows renewed keys, its requests for other readers, and what its errors mean."""

import os
import re
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import cachetools

_POOL = 256  # our own threads bound the requests in flight, and botocore's ten connections would undercut them
CHECK_CREDENTIALS = (
    "Check the AWS credentials: log in again, or see to AWS_PROFILE, AWS_ACCESS_KEY_ID or storage_options."
)
CHECK_ENDPOINT = "Check the network, and the endpoint in AWS_ENDPOINT_URL or storage_options."

_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}
_VARIABLES = ("AWS_PROFILE", "AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_KEYS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
_KEYS_GOOD_FOR_S = 30
_BODY_ATTEMPTS = 3
_LOGIN_MODULES = re.compile(r"(aio)?botocore\.(credentials|tokens)")
# By S3's error code, or by the name of botocore's exception.
_GENERAL_REMEDIES = {
    **dict.fromkeys(("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken"), CHECK_CREDENTIALS),
    **dict.fromkeys(("ExpiredToken", "TokenRefreshRequired"), CHECK_CREDENTIALS),
    **dict.fromkeys(("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound"), CHECK_CREDENTIALS),
    "RequestTimeTooSkewed": "Set this machine's clock right.",
    "EndpointConnectionError": CHECK_ENDPOINT,
}

_clients: dict[str, tuple[object, Any]] = {}
_observing = threading.Lock()


def s3_filesystem(options: Mapping[str, Any]) -> Any:
    """Ask again for each use: botocore reads keys once, so a new login needs a new client."""
    import fsspec

    name, login = repr(dict(options)), _login()
    made_under, files = _clients.get(name, (None, None))
    if made_under != login:
        given = {**fsspec.config.conf.get("s3", {}), **options}
        config = {"max_pool_connections": _POOL, **(given.get("config_kwargs") or {})}
        # botocore finds a bucket's region by itself, and s3fs's own way of that would go round `_observed`.
        ours = {"use_listings_cache": False, "skip_instance_cache": True, "cache_regions": False}
        if given.get("requester_pays"):  # older versions of s3fs say so only in some requests
            given["s3_additional_kwargs"] = {"RequestPayer": "requester", **(given.get("s3_additional_kwargs") or {})}
        files = fsspec.filesystem("s3", **given | ours | {"config_kwargs": config})
        _clients[name] = login, files
    return files


def _login() -> object:
    stamps = []
    for variable, default in _FILES.items():
        with suppress(OSError):
            status = os.stat(os.path.expanduser(os.environ.get(variable, default)))
            stamps.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return os.getpid(), stamps, [os.environ.get(variable) for variable in _VARIABLES]


def read_range(files: Any, bucket: str, key: str, start: int, stop: int) -> bytes:
    """By bucket and key, since s3fs reads a meaning into a path that holds `?versionId=`."""
    from fsspec.asyn import sync

    attempts = _BODY_ATTEMPTS
    while True:
        body = files.call_s3("get_object", Bucket=bucket, Key=key, Range=f"bytes={start}-{stop - 1}")["Body"]
        try:
            return bytes(sync(files.loop, body.read))
        except Exception:  # s3fs repeats a request that fails, but not one whose answer breaks off
            if not (attempts := attempts - 1):
                raise
        finally:
            files.loop.call_soon_threadsafe(body.close)


def scan_options(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments with which Polars reads under `url` as s3fs does: from the same place, as the same user."""
    files = s3_filesystem(options)
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    with _observing:
        settings = dict(_observed(files, bucket, prefix))
    if files.client_kwargs.get("verify") is False:
        settings["allow_invalid_certificates"] = "true"
    if proxy := (files.config_kwargs.get("proxies") or {}).get(settings["aws_endpoint_url"].partition(":")[0]):
        settings["proxy_url"] = proxy
    if "aws_skip_signature" in settings:
        return {"storage_options": settings, "credential_provider": None}

    def credentials() -> tuple[dict[str, str], int]:
        """Polars keeps keys until they expire, and nobody knows when those in a file will be renewed."""
        return _keys(s3_filesystem(options)), int(time.time()) + _KEYS_GOOD_FOR_S

    return {"storage_options": settings, "credential_provider": credentials}


@cachetools.cached(cachetools.LRUCache(256), key=lambda files, *place: (files.s3, *place))
def _observed(files: Any, bucket: str, prefix: str) -> Mapping[str, str]:
    """Settings taken from a real request, after botocore has applied every option and followed the bucket's region."""
    name, sent = os.urandom(8).hex(), []
    key = f"{prefix}/{name}".lstrip("/")

    def note(request: Any, **_: Any) -> None:
        if request.url.endswith(name):
            sent.append(request)

    events = files.s3.meta.events
    events.register("request-created.s3.HeadObject", note)
    try:
        with suppress(FileNotFoundError, PermissionError):
            files.call_s3("head_object", Bucket=bucket, Key=key)
    finally:
        events.unregister("request-created.s3.HeadObject", note)
    headers, place = sent[-1].headers, sent[-1].url.rsplit("/", key.count("/") + 1)[0]
    in_path = place.endswith(f"/{bucket}") and place.count("/") > 2
    scope = re.search(r"/\d{8}/([^/]*)/s3", headers.get("Authorization", ""))
    settings = {
        "aws_endpoint_url": place.removesuffix(f"/{bucket}") if in_path else place,
        "aws_virtual_hosted_style_request": str(not in_path).lower(),
        "aws_region": scope[1] if scope else files.s3.meta.region_name,
    }
    if "Authorization" not in headers:
        settings["aws_skip_signature"] = "true"
    if "x-amz-request-payer" in headers:
        settings["aws_request_payer"] = "true"
    if secret := headers.get("x-amz-server-side-encryption-customer-key"):
        settings |= {"aws_server_side_encryption": "sse-c", "aws_sse_customer_key_base64": secret}
    return settings


def _keys(files: Any) -> dict[str, str]:
    from fsspec.asyn import sync

    async def found() -> Any:
        await files.set_session()
        return await (await files.session.get_credentials()).get_frozen_credentials()

    given = [
        files.client_kwargs.get(name) or own
        for name, own in zip(_KEYS, (files.key, files.secret, files.token), strict=True)
    ]
    values = given if given[0] else sync(files.loop, found)[:3]
    return {name: value for name, value in zip(_KEYS, values, strict=True) if value}


def error_code(error: BaseException) -> str:
    """S3's own, or else the name of the exception."""
    response = getattr(error.__cause__, "response", None) or {}
    return str(response.get("Error", {}).get("Code") or type(error).__name__)


def general_remedy(error: BaseException) -> str | None:
    """What to do, if no request at all would get past this error."""
    # SSO, roles and credential programs each fail in ways of their own, but all while botocore looks for keys.
    for link in filter(None, (error, error.__cause__)):
        for frame, _ in traceback.walk_tb(link.__traceback__):
            if _LOGIN_MODULES.fullmatch(frame.f_globals.get("__name__", "")):
                return CHECK_CREDENTIALS
    return _GENERAL_REMEDIES.get(error_code(error))
