"""/mcp"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import Any

import mcp_types as mcp
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.types import ASGIApp

from app.api.common import Identified
from app.core import tracing
from app.core.errors import NarthexError
from app.protocols.mcp.exchange import Context
from app.protocols.mcp.handlers import Handlers
from app.protocols.mcp.sessions import Sessions


class _Server(Server[Any]):
    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(True, True, True))


async def _refusing(ctx: Context, call_next: Any) -> Any:
    try:
        return await call_next(ctx)
    except NarthexError as error:
        code = mcp.INVALID_PARAMS if error.status < 500 else mcp.INTERNAL_ERROR
        raise MCPError(code, str(error), {"code": error.code}) from None


@asynccontextmanager
async def serve(caller: Identified) -> AsyncIterator[ASGIApp]:
    with closing(Sessions(caller.runtime.library.pool)) as sessions:
        handlers = Handlers(caller, sessions)
        server = _Server(
            "narthex",
            version=version("narthex"),
            get_tool_input_schema=handlers.input_schema,
            on_list_tools=handlers.list_tools,
            on_call_tool=handlers.call_tool,
            on_list_prompts=handlers.list_prompts,
            on_get_prompt=handlers.get_prompt,
            on_list_resources=handlers.list_resources,
            on_list_resource_templates=handlers.list_templates,
            on_read_resource=handlers.read_resource,
            on_completion=handlers.complete,
            on_subscribe_resource=handlers.subscribe,
            on_unsubscribe_resource=handlers.unsubscribe,
            on_subscriptions_listen=sessions.listen,
        )
        server.middleware[:] = [*server.middleware * tracing.is_on(), _refusing]  # the SDK's own only makes spans
        server.add_request_handler("logging/setLevel", mcp.SetLevelRequestParams, sessions.set_log_level)
        server.add_notification_handler("notifications/initialized", mcp.NotificationParams, sessions.greet)
        # The guard has checked the Host and the Origin.
        manager = StreamableHTTPSessionManager(server, max_request_body_size=caller.runtime.settings.max_request_bytes)
        async with manager.run():
            yield manager.handle_request
