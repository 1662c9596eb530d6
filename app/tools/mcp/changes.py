"""Hears from a server that its lists, or the resources that clients watch, have changed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import mcp_types as mcp
from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import (
    SUBSCRIPTION_ID_META_KEY,
    PromptsListChanged,
    ResourcesListChanged,
    ResourceUpdated,
    ServerEvent,
    ToolsListChanged,
    event_from_wire,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from app.tools.mcp.exchange import wire
from app.tools.tool import Change

RELISTEN_SECONDS = 5


class Changes:
    """Outlives a session, so that the next one watches the same resources."""

    def __init__(self, announce: Callable[[Change], None]) -> None:
        self._announce = announce
        self._relist: Callable[[], None] = lambda: None
        self._watched: set[str] = set()
        self._rewatch = asyncio.Event()

    def watch(self, uris: set[str]) -> None:
        if uris != self._watched:
            self._watched = uris
            self._rewatch.set()

    async def follow(self, client: Client, relist: Callable[[], None]) -> None:
        self._relist = relist
        resources, subscribed = client.server_capabilities.resources, set[str]()
        while True:
            self._rewatch.clear()
            wanted = self._watched if resources and resources.subscribe else set()
            async with asyncio.TaskGroup() as group:
                modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
                task = group.create_task(
                    self._listen(client, wanted) if modern else _subscribe(client, subscribed, wanted)
                )
                await self._rewatch.wait()
                task.cancel()

    async def _listen(self, client: Client, uris: set[str]) -> None:
        offered = client.server_capabilities
        tools, prompts, resources = (
            bool(c and c.list_changed) for c in (offered.tools, offered.prompts, offered.resources)
        )
        while tools or prompts or resources or uris:
            with suppress(Exception):  # a stream that drops is opened again, and a dead server shows at the relisting
                async with client.listen(
                    tools_list_changed=tools,
                    prompts_list_changed=prompts,
                    resources_list_changed=resources,
                    resource_subscriptions=list(uris),
                ) as events:
                    self._relist()
                    async for event in events:
                        self._hear(event)
            await asyncio.sleep(RELISTEN_SECONDS)
            self._relist()

    async def notice(self, message: object) -> None:
        # One that came on a listening stream is heard there.
        if isinstance(message, mcp.Notification) and SUBSCRIPTION_ID_META_KEY not in (
            sent := wire(message).get("params", {})
        ).get("_meta", {}):
            self._hear(event_from_wire(message.method, sent))

    def _hear(self, event: ServerEvent | None) -> None:
        match event:
            case ToolsListChanged():
                self._relist()
            case PromptsListChanged():
                self._announce(Change("prompts"))
                self._relist()
            case ResourcesListChanged():
                self._announce(Change("resources"))
                self._relist()
            case ResourceUpdated():
                self._announce(Change("resources", event.uri))


async def _subscribe(client: Client, subscribed: set[str], wanted: set[str]) -> None:
    for uri in subscribed ^ wanted:
        subscribed ^= {uri}
        request = mcp.SubscribeRequest if uri in wanted else mcp.UnsubscribeRequest
        with suppress(MCPError, ValueError):
            await client.session.send_request(request.model_validate({"params": {"uri": uri}}), mcp.EmptyResult)
