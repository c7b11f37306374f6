"""An item's own bytes, in a form that no browser runs."""

import re
import threading
from collections.abc import Iterator
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from media_assets.explorer.cards import Media
from media_assets.explorer.server.views import Memo

_CHUNK, _OPEN_ITEMS, _KEPT_OPEN_FROM, _PLAYED = 256 << 10, 8, 1 << 20, 2 << 20
_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})")


class _Reader:
    def __init__(self, media: Media) -> None:
        self._stream, self._lock = media.item.open(), threading.Lock()

    def read(self, start: int, stop: int) -> bytes:
        with self._lock:
            self._stream.seek(start)
            return self._stream.read(stop - start)


class Streams:
    """Large items stay open between seeks, since opening one that is only referenced checks all its bytes."""

    def __init__(self) -> None:
        self._readers = Memo[_Reader](_OPEN_ITEMS)

    def response(self, request: Request, media: Media) -> Response:
        size, name = media.item.size, quote(media.item.path.rpartition("/")[2], safe="")
        headers = {"Accept-Ranges": "bytes", "Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
        start, stop = (asked := _range(request.headers.get("range", ""), size)) or (0, size)
        if asked and start >= stop:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
        if asked:
            # A player asks for all the rest, takes far more than it needs, and asks again if it gets less.
            stop = min(stop, start + _PLAYED) if request.headers.get("sec-fetch-dest") in ("video", "audio") else stop
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        is_large = size >= _KEPT_OPEN_FROM
        reader = self._readers.get(media.item.sha256, lambda: _Reader(media)) if is_large else _Reader(media)

        def chunks() -> Iterator[bytes]:
            for at in range(start, stop, _CHUNK) if request.method != "HEAD" else ():
                yield reader.read(at, min(at + _CHUNK, stop))

        headers["Content-Length"] = str(stop - start)
        mime = media.item.mime if media.is_inert else "application/octet-stream"
        return StreamingResponse(chunks(), 206 if asked else 200, headers, mime)


def _range(header: str, size: int) -> tuple[int, int] | None:
    """Anything but one range may be answered with the whole."""
    first, last = found.groups() if (found := _RANGE.fullmatch(header)) else ("", "")
    if first:
        return int(first), min(int(last) + 1, size) if last else size
    return (max(size - int(last), 0), size) if last else None
