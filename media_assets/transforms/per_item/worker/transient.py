"""Which errors reach beyond their item. Libraries are told by name, so that none is imported."""

import errno
import re
import socket
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from media_assets.errors import TransientError

_TYPES = (TransientError, ConnectionError, TimeoutError, socket.gaierror)
_NUMBERS = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENETDOWN,
    errno.ENETUNREACH,
    errno.EHOSTUNREACH,
}
_STATUSES = {401, 402, 408, 425, 429, *range(500, 600)}
_LOST_CONNECTIONS = {
    *("httpx.NetworkError", "httpx.TimeoutException", "httpx.RemoteProtocolError", "httpx.ProxyError"),
    *("requests.ConnectionError", "requests.Timeout", "requests.ChunkedEncodingError", "requests.RetryError"),
    *("urllib3.ProtocolError", "urllib3.TimeoutError", "urllib3.MaxRetryError"),
    *("aiohttp.ClientConnectionError", "aiohttp.ClientPayloadError"),
    *("botocore.ConnectionError", "botocore.HTTPClientError", "botocore.NoCredentialsError"),
    *("http.IncompleteRead", "http.BadStatusLine", "ssl.SSLEOFError"),
}
# As PyTorch, ONNX Runtime, CuPy and JAX word it. PyTorch's harmless "CUDA out of memory" is not among them.
_GPU_FAULT = re.compile(r"CUDA (error|failure)|CUDA_ERROR_|cudaError[A-Z]|CU(BLAS|DNN)_STATUS_")


def is_passing(error: BaseException, retry_on: tuple[type[Exception], ...]) -> bool:
    return any(
        isinstance(each, _TYPES + retry_on)
        or (isinstance(each, OSError) and each.errno in _NUMBERS)
        or any(
            f"{kind.__module__.partition('.')[0]}.{kind.__name__}" in _LOST_CONNECTIONS for kind in type(each).__mro__
        )
        or _status(each) in _STATUSES
        for each in _chain(error)
    )


def gpu_fault(error: BaseException) -> str | None:
    """After a fault in a kernel, such as an index out of range, CUDA fails every later call of the process."""
    lines = (line for each in _chain(error) for line in "".join(traceback.format_exception_only(each)).splitlines())
    return next(filter(_GPU_FAULT.search, lines), None)


def retry_after(error: BaseException) -> float:
    """The seconds that a server has asked for, or 0."""
    for holder in (holder for each in _chain(error) for holder in _holders(each)):
        with suppress(Exception):  # no headers, or a value that is neither seconds nor a date
            headers = _field(holder, "headers") or _field(holder, "HTTPHeaders")
            (text,) = {value for name, value in headers.items() if name.lower() == "retry-after"}
            if text.strip().replace(".", "", 1).isdigit():
                return float(text)
            from email.utils import parsedate_to_datetime

            return max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
    return 0


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    for each in chain:
        behind = (
            each.__cause__ or each.__context__,
            *(each.exceptions if isinstance(each, BaseExceptionGroup) else ()),
        )
        chain += [one for one in behind if one is not None and not any(one is known for known in chain)]
    return chain


def _status(error: BaseException) -> int | None:
    for holder in _holders(error) if isinstance(error, Exception) else ():
        if "Throttl" in str(_field(_field(holder, "Error"), "Code")):  # AWS says so with a 400
            return 429
        for name in ("status_code", "status", "http_status", "HTTPStatusCode", "code"):
            if isinstance(status := _field(holder, name), int):
                return status
    return None


def _holders(error: BaseException) -> Iterator[object]:
    response = _field(error, "response")
    yield from (error, response, _field(response, "ResponseMetadata"))


def _field(holder: object, name: str) -> Any:
    with suppress(Exception):  # a property may raise
        return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    return None
