"""The routes, and who may use them."""

import asyncio
import signal
import socket
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import cachetools
import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from media_assets.errors import InvalidInputError, MediaAssetsError, NotFoundError
from media_assets.explorer import pictures
from media_assets.explorer.cards import Media
from media_assets.explorer.listings.items import items_at
from media_assets.explorer.page import page
from media_assets.explorer.server import conversion
from media_assets.explorer.server.api import ANSWERS
from media_assets.explorer.server.decoders import Decoders
from media_assets.explorer.server.streaming import Streams
from media_assets.explorer.server.views import Address, Views
from media_assets.failures import Failure
from media_assets.store.media.item import Item
from media_assets.store.store import Store

_LISTED_ITEMS = 20_000
# A browser's cache would keep a purged item on disk.
_PRIVATE = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin", "X-Frame-Options": "DENY"}
_DATA = _PRIVATE | {"Content-Security-Policy": "sandbox; default-src 'none'", "X-Content-Type-Options": "nosniff"}


class Form(msgspec.Struct):
    """Which item, and in what form."""

    path: str
    size: int = 512
    page: int = 1


class Explorer:
    def __init__(self, store: Store) -> None:
        self._views, self._decoders, self._streams = Views(store), Decoders(), Streams()
        # Looking each picture's item up again would cost more than drawing it.
        self._listed, self._lock = cachetools.LRUCache[tuple[str, str], Item](_LISTED_ITEMS), threading.Lock()
        self.app = Starlette(
            routes=[
                Route("/", lambda request: HTMLResponse(page(), headers=_PRIVATE)),
                Route("/api/{question}", self._answer),
                Route("/items/{id}", self._original),
                Route("/items/{id}/{form}", self._decoded),
            ],
            # Another site's name can be made to lead to loopback, but it cannot change the Host that is sent.
            middleware=[Middleware(TrustedHostMiddleware, ["127.0.0.1", "localhost"], www_redirect=False)],
            exception_handlers={MediaAssetsError: _refusal, ClientDisconnect: _refusal},
            lifespan=self._running,
        )

    @asynccontextmanager
    async def _running(self, app: Starlette) -> AsyncIterator[None]:
        warming = asyncio.create_task(self._decoders.warm_up())
        yield
        await warming

    def _answer(self, request: Request) -> Response:
        if not (answer := ANSWERS.get(request.path_params["question"])):
            raise NotFoundError("The explorer has no such page. Reload it.")
        etags: dict[int, str] = {}

        def located(media: Media) -> object:
            assert media.place
            opened, at, is_pinned = media.place
            with self._lock:
                etag = etags[id(opened)] = etags.get(id(opened)) or opened.etag
                self._listed[etag, media.item.path] = media.item
            home = {"at": at, "set": opened.name, "version": opened.version if is_pinned else None}
            return media.described() | {"id": media.item.sha256, "home": home}

        body = msgspec.json.encode(answer(self._views, _parsed(request, Address)), enc_hook=located)
        return Response(body, headers=_DATA, media_type="application/json")

    def _media(self, request: Request) -> Media:
        """An id counts only while the set still has those bytes at that path."""
        place, path = self._views.shown(_parsed(request, Address)), _parsed(request, Form).path
        with self._lock:
            item = self._listed.get((place.set.etag, path))
        item = item or items_at(place, [path]).get(path)
        if not item or item.sha256 != request.path_params["id"]:
            raise NotFoundError(f"{place.set.name!r} has no such item at {path!r}. It may have changed: reload.")
        return Media(item)

    def _original(self, request: Request) -> Response:
        response = self._streams.response(request, self._media(request))
        response.headers.update(_DATA)
        return response

    async def _decoded(self, request: Request) -> Response:
        media, form = await run_in_threadpool(self._media, request), _parsed(request, Form)
        item, kind = media.item, media.kind
        forms: Mapping[str, tuple[pictures.Task, str]] = {
            "picture": ((pictures.picture, item, kind, min(form.size, 8192), form.page), "image/jpeg"),
            "facts": ((pictures.facts, item, kind), "application/json"),
            "part": ((conversion.part, item, kind, form.page - 1), "video/mp4"),
        }
        if kind not in pictures.DRAWN or (asked := forms.get(request.path_params["form"])) is None:
            raise NotFoundError(f"{item.path!r} is {item.mime}, which cannot be shown like that. Download it.")
        outcome = await self._decoders.decode(request, asked[0])
        if isinstance(outcome, Failure):
            return PlainTextResponse(outcome.error, 422, _DATA)
        return Response(outcome, headers=_DATA, media_type=asked[1])


def _parsed(request: Request, kind: type[Any]) -> Any:
    try:
        where = [msgspec.json.decode(each) for each in request.query_params.getlist("where")]
        return msgspec.convert({**request.query_params, "where": where}, kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInputError(f"This address cannot be read: {error}. Go back, or start from the top.") from None


def _refusal(request: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, NotFoundError) else 400 if isinstance(error, InvalidInputError) else 503
    return PlainTextResponse(str(error), status, _DATA)


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: object) -> None:
        """At once: nothing is being written, a paused video would hold it up, and workers end with their parent."""
        signal.signal(sig, signal.SIG_DFL)
        signal.raise_signal(sig)


def serve(store: Store, listener: socket.socket) -> None:
    """Until a signal ends the process."""
    _Server(uvicorn.Config(Explorer(store).app, ws="none", log_level="warning", server_header=False)).run([listener])
