"""Serves under the path of the public URL, whether or not the proxy strips it."""

from collections.abc import Iterable

from starlette.types import ASGIApp, Receive, Scope, Send


class Prefix:
    def __init__(self, app: ASGIApp, prefix: str, paths: Iterable[str]) -> None:
        self._app, self._prefix = app, prefix
        self._roots = {path.split("/")[1] for path in paths}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        # What follows must be a route of ours, or a prefix of /api would be taken off /api/approve.
        if path.startswith(f"{self._prefix}/") and path.removeprefix(self._prefix).split("/")[1] in self._roots:
            scope["root_path"] = self._prefix
        await self._app(scope, receive, send)
