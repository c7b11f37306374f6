"""The `context_vars` of a stage's function."""

import asyncio
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import Any

CLIENTS = ("s3_client", "http_session")


class Context(Mapping[str, Any]):
    """The caller's variables, and clients that are made at first use: async ones for an async function."""

    def __init__(self, given: Mapping[str, Any], s3_profile: str | None, asynchronous: bool) -> None:
        self._values = {**given, "async": asynchronous}
        self._s3_profile, self._asynchronous = s3_profile, asynchronous
        self._closing = AsyncExitStack()

    def __getitem__(self, name: str) -> Any:
        if name in CLIENTS and name not in self._values:
            client = self._values[name] = self._s3_client() if name == "s3_client" else self._http_session()
            (self._closing.push_async_callback if self._asynchronous else self._closing.callback)(client.close)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in CLIENTS or name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._values, *CLIENTS]))

    def __len__(self) -> int:
        return len({*self._values, *CLIENTS})

    async def close(self) -> None:
        await self._closing.aclose()

    def _s3_client(self) -> Any:
        if not self._asynchronous:
            import botocore.session

            return botocore.session.Session(profile=self._s3_profile).create_client("s3")
        import aiobotocore.session

        # A look-up cannot be awaited. The client opens no connection until it is used, so any loop can make it.
        client = aiobotocore.session.AioSession(profile=self._s3_profile).create_client("s3")
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, client.__aenter__()).result()

    def _http_session(self) -> Any:
        if self._asynchronous:
            import aiohttp

            return aiohttp.ClientSession(trust_env=True)
        import httpx

        return httpx.Client(follow_redirects=True, timeout=300)
