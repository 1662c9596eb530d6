"""A client for a peer, made from its agent card."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache

import httpx
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.types import CancelTaskRequest
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from a2a.utils.errors import A2AError, TaskNotCancelableError, TaskNotFoundError
from google.protobuf.json_format import ParseError

from app.agents.peer import Peer
from app.core import tracing
from app.core.errors import PeerError

FAILURES = (A2AError, ParseError, ValueError)
QUIET_SECONDS = 120  # after which a silent stream is opened again

_certificates = cache(httpx.create_ssl_context)


@asynccontextmanager
async def connected(peer: Peer) -> AsyncIterator[tuple[Client, bool]]:
    """The client, and whether the peer can stream."""
    timeout = httpx.Timeout(peer.patience, read=QUIET_SECONDS)
    headers = {**peer.headers, **tracing.headers(), "A2A-Version": "1.0"}
    async with httpx.AsyncClient(
        headers=headers, timeout=timeout, verify=await asyncio.to_thread(_certificates)
    ) as http:
        base, _, path = peer.url.rpartition("/") if peer.url.endswith(".json") else (peer.url, "", "")
        try:
            card = await A2ACardResolver(http, base, path or AGENT_CARD_WELL_KNOWN_PATH).get_agent_card()
            if peer.headers:  # they were given for that server alone
                near = [way for way in card.supported_interfaces if _origin(way.url) == _origin(peer.url)]
                if not near:
                    raise ValueError("its card names only other hosts or ports, which may not be sent its `headers`")
                del card.supported_interfaces[:]
                card.supported_interfaces.extend(near)
            config = ClientConfig(httpx_client=http, polling=True, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"])
            client = ClientFactory(config).create(card)
        except (*FAILURES, httpx.InvalidURL) as error:
            raise Unreachable(f"The agent '{peer.name}' can't be used: {error}.") from None
        yield client, card.capabilities.streaming


class Unreachable(PeerError):
    """Nothing was sent."""


def _origin(url: str) -> tuple[str, str, int | None]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.host, parsed.port


async def cancel(peer: Peer, task_id: str) -> None:
    async with connected(peer) as (client, _):
        try:
            with suppress(TaskNotCancelableError, TaskNotFoundError):
                await client.cancel_task(CancelTaskRequest(id=task_id))
        except FAILURES as error:
            raise PeerError(f"The agent '{peer.name}' did not cancel: {error}.") from None
