"""narthex doctor: checks the folder's config without opening its data, so it can run beside the gateway."""

import asyncio
import logging

import yaml
from pydantic_ai import ModelRequest
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelConnectionError, ModelHTTPError

from app.agents.models import Choice
from app.catalog.library import Library
from app.cli.environment import prepare
from app.cli.findings import examine_tools
from app.cli.services import examine_services
from app.core.errors import ConfigError, NoModel
from app.core.settings import Settings
from app.tools.mcp.server import Server
from app.tools.rules import ASK, rule_for, seems_read_only

MODEL_SECONDS = 60
BY_STATUS = {
    401: "Check the provider's key in .env.",
    403: "Check that the key may use this model.",
    404: "Check the model's name. For a server that speaks only Chat Completions, write openai-chat:NAME.",
    429: "Check the account's quota, or try again later.",
}


def run() -> int:
    settings, redact = prepare(logging.CRITICAL)
    return asyncio.run(Doctor(settings, Library(settings, redact, serving=False)).examine())


class Doctor:
    def __init__(self, settings: Settings, library: Library) -> None:
        self._settings, self._library, self._failed = settings, library, False

    def _say(self, mark: str, text: str) -> None:
        self._failed |= mark == "FAIL"
        print(f"{mark:5}{self._library.redact(text)}", flush=True)

    async def examine(self) -> int:
        library = self._library
        try:
            async with library.open():
                self._say(
                    "ok", f"config: agents {', '.join(library.catalog.listed)}; {len(library.services.rules)} rules"
                )
                async for mark, text in examine_services(self._settings, library.catalog.config):
                    self._say(mark, text)
                for name, _, state, detail in library.plugins:
                    self._say({"loaded": "ok", "denied": "off"}.get(state, "FAIL"), f"plugin {name}: {state}, {detail}")
                agents = library.catalog.agent_steps
                choices = [choice or library.models.default for step in agents.values() for choice in step.models]
                for choice in {getattr(choice, "model_id", choice): choice for choice in choices}.values():
                    await self._check_model(choice)
                for name, server in library.pool.servers.items():
                    await server.tried.wait()
                    self._check_server(name, server)
                async for mark, text in examine_tools(library, agents):
                    self._say(mark, text)
                self._suggest_rules()
        except ConfigError as error:
            self._say("FAIL", f"config: {error}")
        return int(self._failed)

    async def _check_model(self, choice: Choice | None) -> None:
        try:
            model = await self._library.models.get(choice)
        except NoModel as error:
            return self._say("FAIL", f"model: {error}")
        try:
            async with asyncio.timeout(MODEL_SECONDS):
                await model_request(
                    model, [ModelRequest.user_text_prompt("Say OK.")], model_settings={"max_tokens": 64}
                )
        except (ModelConnectionError, TimeoutError):
            self._say(
                "FAIL", f"model {model.model_id}: no answer from {model.base_url}. Check that address and the network."
            )
        except Exception as error:
            advice = BY_STATUS.get(error.status_code, "") if isinstance(error, ModelHTTPError) else ""
            self._say("FAIL", f"model {model.model_id}: {str(error)[:500]} {advice}")
        else:
            self._say("ok", f"model {model.model_id} answers")

    def _check_server(self, name: str, server: Server) -> None:
        if server.state == "disabled":
            return self._say("off", f"server {name} is disabled")
        if server.state == "waiting":
            whose = (
                "each owner's own credential" if server.entry.config and server.entry.config.personal else "a sign-in"
            )
            return self._say("note", f"server {name} needs {whose}, so it was not tried. See GET /api/credentials.")
        if server.state != "ready":
            return self._say(
                "FAIL", f'server {name}: {server.error}. Mend its entry in mcp.json, or set "disabled": true.'
            )
        self._say("ok", f"server {name}: {len(server.listing.tools)} tools")
        for tool, reason in server.listing.left_out.items():
            self._say("note", f"server {name}: the tool {tool} is left out, because {reason}")
        if "timeout" in server.entry.written:
            self._say(
                "note", f"server {name}: `timeout` is ignored, as clients differ on its unit. Use `timeoutSeconds`."
            )
        for key in server.entry.written.keys() & {"autoApprove", "alwaysAllow", "trust"}:
            self._say("note", f"server {name}: `{key}` is ignored. Allow tools under `approvals` in narthex.yaml.")
        return None

    def _suggest_rules(self) -> None:
        by_server: dict[str, list[str]] = {}
        for tool in self._library.pool.tools.values():
            if rule_for(tool, self._library.services.rules) is ASK and seems_read_only(tool):
                by_server.setdefault(tool.server, []).append(tool.name)
        if by_server:
            rules = [{"tools": names, "rule": "read_only"} for names in by_server.values()]
            print("\nThese tools ask before every call, but their names suggest that they only read.")
            print("Check that they do, then add them to narthex.yaml:\n")
            print(yaml.safe_dump({"approvals": rules}, sort_keys=False, default_flow_style=None, width=100))
