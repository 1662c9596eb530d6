"""Posts a streamed Chat Completions request, without the SDK's walk over every message and tool."""

import asyncio
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any

import aiohttp
import httpx2
from openai import AsyncOpenAI, NotGiven, Omit
from openai._base_client import make_request_options
from openai.types.chat import ChatCompletion

from app.agents.relay import listening
from app.agents.tuning.stream import ChunkStream
from app.core.encoding import Json, dumps
from app.core.events import FRAME_SECONDS

REQUEST_OPTIONS = ("extra_headers", "extra_query", "timeout")
TRICKLE_BYTES = 16_384
ABSENT = (Omit, NotGiven)


class ThroughSdk:
    """Stands in for `client.chat.completions.create`."""

    def __init__(self, client: AsyncOpenAI) -> None:
        self._client, self._stock = client, client.chat.completions.create

    async def __call__(self, **fields: Any) -> Any:
        if not fields.get("stream"):
            return await self._stock(**fields)
        fields |= fields.pop("extra_body", None) or {}
        body = {name: value for name, value in fields.items() if not isinstance(value, ABSENT)}
        return await self._post(body, {name: body.pop(name) for name in REQUEST_OPTIONS if name in body})

    async def _post(self, body: Json, options: Json) -> ChunkStream:
        request = make_request_options(**options, security={"bearer_auth": True})
        stream: Any = await self._client.post(
            "/chat/completions", body=body, options=request, cast_to=ChatCompletion, stream=True
        )
        return ChunkStream(stream.response.request, stream.response.aiter_bytes(), stream.response.aclose)


class Direct(ThroughSdk):
    """Goes round the SDK and httpx as well, for a client with a fixed key, no hooks and no proxy."""

    def __init__(self, client: AsyncOpenAI) -> None:
        super().__init__(client)
        self._request = httpx2.Request("POST", client.base_url.join("chat/completions"))
        self._url, self._tls = str(self._request.url), httpx2.create_ssl_context()
        sent = {**client.auth_headers, **client.default_headers}
        self._headers = {name.lower(): value.strip() for name, value in sent.items() if isinstance(value, str)}

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(limit=0, ssl=self._tls, keepalive_timeout=4)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

    async def aclose(self) -> None:
        await self._session.close()

    async def _post(self, body: Json, options: Json) -> ChunkStream:
        extra = {name.lower(): value for name, value in options.get("extra_headers", {}).items()}
        patience = httpx2.Timeout(options.get("timeout", self._client.timeout))
        timeout = aiohttp.ClientTimeout(sock_connect=patience.connect, sock_read=patience.read)
        try:
            response = await self._session.post(
                self._url, data=dumps(body).encode(), headers=self._headers | extra, timeout=timeout
            )
            if response.status >= 400:
                headers = [(name, value) for name, value in response.raw_headers if name.lower() != b"content-encoding"]
                refusal = httpx2.Response(
                    response.status, headers=headers, content=await response.read(), request=self._request
                )
                raise self._client._make_status_error_from_response(refusal)
        except aiohttp.ClientError as error:
            raise httpx2.ConnectError(str(error), request=self._request) from None

        async def release() -> None:
            response.release()

        return ChunkStream(self._request, self._read(response), release)

    async def _read(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        try:
            while data := await response.content.readany():
                yield data
                if (relay := listening.get(None)) and relay.steady and len(data) < TRICKLE_BYTES:
                    await _let_gather(response)
        except aiohttp.ClientError as error:
            raise httpx2.ReadError(str(error), request=self._request) from None


async def _let_gather(response: aiohttp.ClientResponse) -> None:
    """Leave the next tokens in the socket until they are due to be sent, rather than wake up for each."""
    transport = response.connection and response.connection.transport
    # A paused TLS transport loses what it holds if the server hangs up without a goodbye.
    if transport and not transport.get_extra_info("ssl_object"):
        transport.pause_reading()
        try:
            await asyncio.sleep(FRAME_SECONDS)
        finally:
            transport.resume_reading()
