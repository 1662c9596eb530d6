"""Tells the connected clients of changes. Nothing here need outlive a connection."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, cast

import mcp_types as mcp
from mcp.server.connection import Connection
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared import subscriptions as changes

from app.core.errors import Invalid
from app.protocols.mcp.exchange import Context
from app.tools.mcp.pool import Pool
from app.tools.tool import Change

MOST_URIS = 1000
LISTS: dict[str, changes.ServerEvent] = {
    "tools": changes.ToolsListChanged(),
    "prompts": changes.PromptsListChanged(),
    "resources": changes.ResourcesListChanged(),
}


@dataclass
class Session:
    """On the handshake revisions."""

    uris: set[str] = field(default_factory=set)
    log_level: str | None = None


class Sessions:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._bus = pool, InMemorySubscriptionBus()
        self._listen = ListenHandler(self._bus)
        self._sessions: dict[Connection, Session] = {}
        self._telling: set[asyncio.Task[None]] = set()
        pool.listeners.append(self._announce)

    def close(self) -> None:
        self._pool.listeners.remove(self._announce)
        self._listen.close()

    async def greet(self, ctx: Context, _params: object = None) -> None:
        self._session(ctx)

    def _session(self, ctx: Context) -> Session:
        if (connection := _connection(ctx)) not in self._sessions:
            self._sessions[connection] = Session()
            connection.exit_stack.callback(self._end, connection)
        return self._sessions[connection]

    def _end(self, connection: Connection) -> None:
        self._pool.offers.unwatch(self._sessions.pop(connection).uris)

    async def set_log_level(self, ctx: Context, params: mcp.SetLevelRequestParams) -> mcp.EmptyResult:
        self._session(ctx).log_level = params.level
        return mcp.EmptyResult()

    def log_level(self, ctx: Context) -> str | None:
        return session.log_level if (session := self._sessions.get(_connection(ctx))) else None

    async def subscribe(self, ctx: Context, uri: str, *, wanted: bool) -> None:
        if wanted == (uri in (uris := self._session(ctx).uris)):
            return
        if wanted:
            _check_count([*uris, uri])
        uris ^= {uri}
        await self._pool.offers.watch([uri]) if wanted else self._pool.offers.unwatch([uri])

    async def listen(self, ctx: Context, params: mcp.SubscriptionsListenRequestParams) -> Any:
        _check_count(uris := params.notifications.resource_subscriptions or [])
        try:
            await self._pool.offers.watch(uris)
            return await self._listen(ctx, params)
        finally:
            self._pool.offers.unwatch(uris)

    def _announce(self, change: Change) -> None:
        event = changes.ResourceUpdated(change.uri) if change.uri else LISTS[change.kind]
        listening = [c for c, session in self._sessions.items() if not change.uri or change.uri in session.uris]
        notice = changes.event_to_notification(event, {})
        params = {"uri": change.uri} if change.uri else None
        for telling in (
            self._bus.publish(event),
            *(connection.notify(notice.method, params) for connection in listening),
        ):
            self._telling.add(task := asyncio.create_task(telling))
            task.add_done_callback(self._telling.discard)


def _connection(ctx: Context) -> Connection:
    """The SDK makes a session object for each request, and has no public way to what they share."""
    return cast(Connection, cast(Any, ctx.session)._connection)


def _check_count(uris: list[str]) -> None:
    if len(uris) > MOST_URIS:
        raise Invalid(f"A client can watch {MOST_URIS} resources.")
