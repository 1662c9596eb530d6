"""MCP's methods. Whatever reaches an agent or a pooled server is a run, so the rules and the journal apply."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, TypeVar

import mcp_types as mcp
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ValidationError

from app.agents.direct import DIRECT, DirectCall
from app.api.common import Identified
from app.core.encoding import Json, dumps, plain
from app.core.errors import Invalid, NarthexError, describe, nearest
from app.protocols.mcp import tools
from app.protocols.mcp.exchange import Context, Exchange
from app.protocols.mcp.sessions import Sessions
from app.protocols.stream import message_of
from app.runtime.admission import RunRequest
from app.tools.mcp.offers import Kind, Offer
from app.tools.rules import Beyond, Rule, rule_for
from app.tools.tool import Target, Tool

R = TypeVar("R", bound=BaseModel)

PAGE = 500
RESOURCE_NOT_FOUND = -32002  # on the handshake revisions


class Handlers:
    def __init__(self, caller: Identified, sessions: Sessions) -> None:
        self._caller, self._runtime, self._owner = caller, caller.runtime, caller.owner
        self._pool, self._sessions = caller.runtime.library.pool, sessions

    def input_schema(self, name: str) -> Json | None:
        return tool.definition.parameters_json_schema if (tool := self._tool(name)) else None

    def _tool(self, name: str) -> Tool | None:
        return self._pool.tools.get(name) if name in self._caller.catalog.services.toolbox.tools else None

    async def list_tools(self, ctx: Context, params: mcp.PaginatedRequestParams | None) -> mcp.ListToolsResult:
        await self._pool.ready()
        return _page(mcp.ListToolsResult, "tools", tools.listed(self._caller.catalog), params)

    async def call_tool(self, ctx: Context, params: mcp.CallToolRequestParams) -> Any:
        exchange = self._exchange(ctx, params)
        ticket = await exchange.resume()
        try:
            outcome = await (exchange.outcome(ticket) if ticket else self._call(exchange, params))
        except ValidationError as error:
            outcome = {"failure": describe(error.errors())}
        except NarthexError as error:  # in the result, so that the model can read it
            outcome = {"failure": str(error)}
        if "failure" in outcome:
            outcome = {"result": tools.failure(outcome["failure"], outcome.get("pending"), self._tool(params.name))}
        elif "result" in outcome and "content" not in outcome["result"]:  # a prompt or a resource was collected
            outcome = {"result": {"content": [{"type": "text", "text": dumps(outcome["result"])}]}}
        return _result(mcp.CallToolResult, outcome)

    async def _call(self, exchange: Exchange, params: mcp.CallToolRequestParams) -> Json:
        name, arguments = params.name, plain(params.arguments or {})
        if name == tools.COLLECT:
            return await exchange.collect(**dict(tools.Collect.model_validate(arguments)))
        if name in (catalog := self._caller.catalog).listed or (catalog.shelf.has(name) and not self._tool(name)):
            ask = tools.Ask.model_validate(arguments)
            messages = [message_of(ask.query, ask.files)]
            request = RunRequest(by=self._caller.identity, chat_id=ask.chat_id, agent=name, messages=messages)
            return await exchange.outcome(await self._runtime.submit(request), name)
        await self._pool.ready([name])
        if not (tool := self._tool(name)):
            known = [*catalog.listed, *islice(filter(self._tool, self._pool.tools), 1000)]
            raise MCPError(mcp.INVALID_PARAMS, f"No tool '{name[:100]}'. {nearest(name[:100], known)}"[:1000])
        return await self._pass_on(exchange, tool, Target("tools/call", tool.own_name), arguments)

    async def _pass_on(self, exchange: Exchange, tool: Tool, target: Target, arguments: Json) -> Json:
        runtime, rule = self._runtime, rule_for(tool, self._caller.catalog.services.rules)
        # In the chat of an earlier try whose outcome is unknown, the gate will ask a person.
        chat_id = None if rule.repeatable else await runtime.chat_in_doubt(self._owner, tool.name, arguments)
        message = DirectCall(
            tool.name, tool.server, tool.own_name, target, arguments, exchange.relayed_capabilities
        ).message()
        ticket = await runtime.submit(
            RunRequest(by=self._caller.identity, chat_id=chat_id, messages=[message], step=DIRECT)
        )
        outcome = await exchange.outcome(ticket, DIRECT)
        if rule.rule == "read_only" and not (exchange.asked or "pending" in outcome):  # nothing is worth a chat
            await runtime.discard(self._owner, ticket.chat_id)
        return outcome

    async def list_prompts(self, ctx: Context, params: mcp.PaginatedRequestParams | None) -> mcp.ListPromptsResult:
        return _page(mcp.ListPromptsResult, "prompts", await self._offers("prompts", "name"), params)

    async def list_resources(self, ctx: Context, params: mcp.PaginatedRequestParams | None) -> mcp.ListResourcesResult:
        return _page(mcp.ListResourcesResult, "resources", await self._offers("resources", "uri"), params)

    async def list_templates(self, ctx: Context, params: mcp.PaginatedRequestParams | None) -> Any:
        templates = await self._offers("resourceTemplates", "uriTemplate")
        return _page(mcp.ListResourceTemplatesResult, "resourceTemplates", templates, params)

    async def _offers(self, kind: Kind, key: str) -> list[Json]:
        await self._pool.ready()
        offers = await self._pool.offers.fetch(kind)
        return [offer.sent | {key: name} for name, offer in offers.items() if self._rule(offer).rule != "deny"]

    def _rule(self, offer: Offer) -> Rule:
        reader = self._pool.reader(offer.server, offer.own_name, Target("resources/read", offer.own_name))
        return rule_for(reader, self._caller.catalog.services.rules)

    async def get_prompt(self, ctx: Context, params: mcp.GetPromptRequestParams) -> Any:
        offer = await self._prompt(params.name)
        outcome = await self._read(ctx, params, offer, Target("prompts/get", offer.own_name), params.arguments or {})
        return _result(mcp.GetPromptResult, outcome)

    async def read_resource(self, ctx: Context, params: mcp.ReadResourceRequestParams) -> Any:
        offer = await self._resource(ctx, params.uri)
        outcome = await self._read(ctx, params, offer, Target("resources/read", params.uri), {})
        if outcome.get("error", {}).get("code") == RESOURCE_NOT_FOUND:
            raise _no_resource(ctx, params.uri)
        return _result(mcp.ReadResourceResult, outcome)

    async def _read(self, ctx: Context, params: Any, offer: Offer, target: Target, arguments: Json) -> Json:
        exchange = self._exchange(ctx, params)
        if ticket := await exchange.resume():
            return await exchange.outcome(ticket)
        return await self._pass_on(
            exchange, self._pool.reader(offer.server, offer.own_name, target), target, plain(arguments)
        )

    async def _prompt(self, name: str) -> Offer:
        await self._pool.ready()
        if not (offer := await self._pool.offers.prompt(name)) or isinstance(self._rule(offer), Beyond):
            raise Invalid(f"No prompt '{name[:100]}'. prompts/list names them.")
        return offer

    async def _resource(self, ctx: Context, uri: str) -> Offer:
        await self._pool.ready()
        if not (offer := await self._pool.offers.resource(uri)) or isinstance(self._rule(offer), Beyond):
            raise _no_resource(ctx, uri)
        return offer

    async def complete(self, ctx: Context, params: mcp.CompleteRequestParams) -> mcp.CompleteResult:
        if isinstance(params.ref, mcp.PromptReference):
            offer = await self._prompt(params.ref.name)
            params.ref.name = offer.own_name
        else:
            offer = await self._resource(ctx, params.ref.uri)
        server = self._pool.servers.get(offer.server)
        connection = server.connection if server and self._rule(offer).rule in ("read_only", "allow") else None
        found = await connection.complete(params) if connection else None
        return mcp.CompleteResult(completion=found.completion if found else mcp.Completion(values=[]))

    async def subscribe(self, ctx: Context, params: mcp.SubscribeRequestParams) -> mcp.EmptyResult:
        await self._resource(ctx, params.uri)
        await self._sessions.subscribe(ctx, params.uri, wanted=True)
        return mcp.EmptyResult()

    async def unsubscribe(self, ctx: Context, params: mcp.UnsubscribeRequestParams) -> mcp.EmptyResult:
        await self._sessions.subscribe(ctx, params.uri, wanted=False)
        return mcp.EmptyResult()

    def _exchange(self, ctx: Context, params: Any) -> Exchange:
        return Exchange(self._caller, ctx, params, self._sessions.log_level(ctx))


def _page(kind: type[R], key: str, items: Iterable[Any], params: mcp.PaginatedRequestParams | None) -> R:
    cursor = (params and params.cursor) or "0"
    if not (cursor.isdecimal() and len(cursor) < 10):
        raise Invalid("cursor: give the one that came with the page before.")
    page = list(islice(items, start := int(cursor), start + PAGE + 1))
    return kind.model_validate({key: page[:PAGE], "nextCursor": str(start + PAGE) if page[PAGE:] else None})


def _result(kind: type[R], outcome: Json) -> R | mcp.InputRequiredResult:
    if "input" in outcome:
        return mcp.InputRequiredResult.model_validate(outcome["input"])
    if "error" in outcome:
        raise MCPError(**outcome["error"])
    if "failure" in outcome:
        raise MCPError(mcp.INTERNAL_ERROR, outcome["failure"], outcome.get("pending"))
    # What the server said of caching, and of itself, is not true of the gateway.
    result = {key: value for key, value in outcome["result"].items() if key not in ("ttlMs", "cacheScope")}
    meta = {
        key: value for key, value in result.pop("_meta", {}).items() if not key.startswith("io.modelcontextprotocol/")
    }
    return kind.model_validate(result | {"_meta": meta or None})


def _no_resource(ctx: Context, uri: str) -> MCPError:
    code = mcp.INVALID_PARAMS if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS else RESOURCE_NOT_FOUND
    return MCPError(code, "No pooled server has this resource.", {"uri": uri})
