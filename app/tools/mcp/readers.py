"""A server's prompts and resources as read-only tools for agents, under the rules that they have at `/mcp`."""

from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import ToolDefinition, ToolFailed

from app.core.encoding import Json
from app.core.run import Run
from app.tools.mcp.names import name_for
from app.tools.mcp.offers import Offer, Offers, listed_by
from app.tools.mcp.pool import Pool
from app.tools.mcp.server import Server
from app.tools.own import text
from app.tools.rules import Rule, rule_for
from app.tools.schemas import argument_name
from app.tools.tool import Invocation, NotSent, Target, Tool

LONGEST_DESCRIPTION = 1000


@dataclass
class Readers:
    pool: Pool
    server: Server
    rules: Sequence[Rule]

    def __iter__(self) -> Iterator[Tool]:
        listing = self.server.listing
        for prompt in listing.prompts:
            yield from self._prompt(prompt)
        if listing.resources:
            about = f"Read a resource of {self.server.entry.name}, such as:\n{self._lines(listing.resources)}"
            schema = {"properties": {"uri": text("Leave it out to list them all.")}}
            lister = replace(self._reader(Target("resources/read", "read_resource")), invoke=self._list)
            yield from self._offered(replace(lister, narrow=self._narrow), "read_resource", about, schema)

    def _prompt(self, prompt: Json) -> Iterator[Tool]:
        reader, declared = self._reader(Target("prompts/get", prompt["name"])), dict[str, Json]()
        for argument in prompt.get("arguments", []):
            declared[argument_name(argument["name"], declared, "argument")] = argument

        def get(invocation: Invocation) -> Awaitable[Any]:
            assert reader.invoke
            given = {declared.get(key, {}).get("name", key): value for key, value in invocation.arguments.items()}
            return reader.invoke(replace(invocation, arguments=given))

        schema = {
            "properties": {key: text(argument.get("description", "")) for key, argument in declared.items()},
            "required": [key for key, argument in declared.items() if argument.get("required")],
        }
        about = f"Get the prompt '{prompt.get('title', prompt['name'])}'. {prompt.get('description', '')}"
        return self._offered(replace(reader, invoke=get), f"prompt_{prompt['name']}", about, schema)

    def _reader(self, target: Target, known_as: str | None = None) -> Tool:
        return self.pool.reader(self.server.entry.name, known_as or target.name, target)

    def _offered(self, reader: Tool, name: str, about: str, schema: Json) -> Iterator[Tool]:
        config, prefixes = self.server.entry.config, self.pool.prefixes
        if config and config.includes(name):
            name += "." * (name in self.server.listing.tools)  # which gives it a hash
            definition = ToolDefinition(
                name=name_for(prefixes[self.server.entry.name], name, prefixes.values()),
                description=about[:LONGEST_DESCRIPTION].strip(),
                parameters_json_schema={"type": "object", **schema},
            )
            capabilities = tuple(config.capabilities)
            yield replace(reader, definition=definition, aliases=tuple(reader.names), capabilities=capabilities)

    async def _narrow(self, tool: Tool, run: Run, arguments: Json) -> Tool:
        if not (uri := arguments.get("uri")):
            return tool
        if not (offer := await self._resource(run.owner, uri)):
            raise ToolFailed("There is no such resource. Leave out `uri` to list them.")
        reader = self._reader(Target("resources/read", uri), offer.own_name)
        return replace(tool, invoke=reader.invoke, aliases=tuple(reader.names))

    async def _resource(self, owner: str, uri: str) -> Offer | None:
        if not (self.server.entry.config and self.server.entry.config.personal):
            return await self.pool.offers.resource(uri)
        async with self._connected(owner) as server:  # the pool's lists are everybody's, so they have none of these
            return await Offers(lambda: {server.entry.name: server}).resource(uri)

    async def _list(self, invocation: Invocation) -> str:
        async with self._connected(invocation.run.owner) as server:
            return self._lines([*await listed_by(server, "resourceTemplates"), *await listed_by(server, "resources")])

    @asynccontextmanager
    async def _connected(self, owner: str) -> AsyncIterator[Server]:
        name = self.server.entry.name
        try:
            async with self.pool.servers.get(name, self.server).serving(owner) as server:
                if not server.connection:
                    raise ToolFailed(f"The server '{name}' is {server.state}: {server.error}")
                yield server
        except NotSent as error:
            raise ToolFailed(f"No result: {error}.") from None

    def _lines(self, resources: Sequence[Any]) -> str:
        by_uri = {resource.get("uri") or resource["uriTemplate"]: resource for resource in resources}
        return "\n".join(
            f"{uri}: {resource.get('description') or resource['name']}"
            for uri, resource in by_uri.items()
            if rule_for(self._reader(Target("resources/read", uri)), self.rules).rule != "deny"
        )
