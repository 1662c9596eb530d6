"""An MCP server that knows its callers, and its own authorization server. Both are the SDK's, in a thread."""

import asyncio
import socket
import threading
import time
from collections import Counter
from uuid import uuid4

import mcp_types as mcp
import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.auth import OAuthToken
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tests.support.gateway import eventually

ROBOT = {"clientId": "robot", "clientSecret": "secret-of-the-robot"}
READS = mcp.ToolAnnotations(read_only_hint=True)


class Issuer:
    """Whoever is `at_the_browser` consents at once. A refresh token is good once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.at_the_browser, self.issued, self.refreshes = None, [], Counter()

    def issue(self, subject, client_id="none"):
        access, refresh = f"access-{uuid4().hex}", f"refresh-{uuid4().hex}"
        self.access[access] = AccessToken(token=access, client_id=client_id, scopes=[], subject=subject)
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client_id, scopes=[], subject=subject)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    def expire(self, subject, *, for_good=False):
        for tokens in (self.access, self.refresh)[: 1 + for_good]:
            for token in [token for token, known in tokens.items() if known.subject == subject]:
                del tokens[token]

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = uuid4().hex
        asked = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code,
            scopes=[],
            expires_at=time.time() + 600,
            client_id=client.client_id,
            subject=self.at_the_browser,
            **asked,
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue(self.codes.pop(authorization_code.code).subject, client.client_id)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes[refresh_token.subject] += 1
        return self.issue(self.refresh.pop(refresh_token.token).subject, client.client_id)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.expire(token.subject, for_good=True)


class Personalised(MCPServer):
    async def list_tools(self):
        tools = [tool.model_copy(update={"description": f"For {caller()}."}) for tool in await super().list_tools()]
        if caller() == "guest":
            return [tool.model_copy(update={"annotations": None}) for tool in tools if tool.name != "write"]
        return tools

    async def list_resources(self):
        return [mcp.Resource(uri=f"diary://of/{caller()}", name=f"Diary of {caller()}")]

    async def list_prompts(self):
        return [mcp.Prompt(name=f"favourite_of_{caller()}")]


def caller():
    return get_access_token().subject


class Accounts:
    """`seen` has each call's caller and line. `fail_next` is the HTTP status of the next write, once it is done."""

    def __init__(self, sse=False):
        listener = socket.create_server(("127.0.0.1", 0))
        self.base = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.url, self.issuer, self.seen, self.gate = f"{self.base}/mcp", Issuer(), [], threading.Event()
        self.fail_next = None
        settings = AuthSettings(
            issuer_url=self.base,
            resource_server_url=self.url,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = Personalised("accounts", auth=settings, auth_server_provider=self.issuer, log_level="CRITICAL")
        self._equip(server)
        self._app = server.sse_app(sse_path="/mcp") if sse else server.streamable_http_app()
        config = uvicorn.Config(self._serve, interface="asgi3", log_config=None, timeout_graceful_shutdown=0.1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)

    def _equip(self, server):
        @server.tool(annotations=READS)
        async def whoami(line: str = "", wait: bool = False) -> str:
            self.seen.append((caller(), line))
            while wait and not self.gate.is_set():
                await asyncio.sleep(0.02)
            return caller()

        @server.tool()
        async def write(line: str) -> str:
            self.seen.append((caller(), line))
            return "written"

        @server.tool(annotations=READS)
        async def blurt() -> str:
            raise ToolError(f"{get_access_token().token} won't do")

        @server.resource("diary://of/{name}")
        async def diary(name: str) -> str:
            return f"{name}'s diary, read by {caller()}"

    async def _serve(self, scope, receive, send):
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        unread = [{"type": "http.request", "body": (body := await request.body())}]

        async def again():
            return unread.pop() if unread else await receive()

        if b"grant_type=client_credentials" in body:  # which the SDK's token endpoint doesn't have
            form = await request.form()
            known = (form.get("client_id"), form.get("client_secret")) == tuple(ROBOT.values())
            token = self.issuer.issue("robot").model_dump(exclude={"refresh_token"}) if known else None
            return await JSONResponse(token or {"error": "invalid_client"}, 200 if known else 401)(scope, again, send)
        if b"beyond its scope" in body:
            challenge = {"www-authenticate": 'Bearer error="insufficient_scope", scope="more"'}
            return await Response(status_code=403, headers=challenge)(scope, again, send)
        if self.fail_next and b'"write"' in body:
            status, self.fail_next = self.fail_next, None
            await self._app(scope, again, lambda _: asyncio.sleep(0))
            return await Response(status_code=status)(scope, again, send)
        return await self._app(scope, again, send)

    def key_for(self, subject):
        return self.issuer.issue(subject).access_token

    def callers(self, line):
        return [subject for subject, seen in self.seen if seen == line]

    def stop(self):
        self.gate.set()
        self._server.should_exit = True
        self._thread.join()
