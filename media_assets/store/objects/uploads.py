"""One object sent to S3 in parts. s3fs's files hold several copies of each, and publish what an error cut short."""

import io
from collections.abc import Callable
from typing import Any

PART_BYTES = 16 << 20
_EVEN_PARTS = 6_000


class Upload:
    """`call` sends one S3 request about the object. Only `finish` publishes it; `close` drops the parts."""

    def __init__(self, call: Callable[..., Any], size: int | None = None, **described: Any) -> None:
        self._call, self._size, self._described = call, size, described
        self._buffer, self._sent = io.BytesIO(), 0
        self._parts: list[dict[str, Any]] = []
        self._id: str | None = None

    @property
    def _part_bytes(self) -> int:
        """There can be 10,000 parts, and R2 takes only equal ones. So they grow only when they must, to reach 5 TB."""
        even = max(PART_BYTES, (self._size or 0) // (_EVEN_PARTS - 100))
        return even if len(self._parts) < _EVEN_PARTS else max(even, self._sent // 1_000)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._buffer.write(rest[: self._part_bytes - self._buffer.tell()]) :]
            if self._buffer.tell() == self._part_bytes:
                self._send_part()

    def finish(self) -> None:
        if self._id is None:
            self._call("put_object", Body=self._buffer.getvalue(), **self._described)
            return
        if self._buffer.tell():
            self._send_part()
        self._call("complete_multipart_upload", UploadId=self._id, MultipartUpload={"Parts": self._parts})
        self._id = None

    def close(self) -> None:
        if self._id is not None:
            self._call("abort_multipart_upload", UploadId=self._id)

    def _send_part(self) -> None:
        self._id = self._id or self._call("create_multipart_upload", **self._described)["UploadId"]
        part, self._buffer, number = self._buffer.getvalue(), io.BytesIO(), len(self._parts) + 1
        sent = self._call("upload_part", UploadId=self._id, PartNumber=number, Body=part)
        self._parts.append({"PartNumber": number, "ETag": sent["ETag"]})
        self._sent += len(part)
