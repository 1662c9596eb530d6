"""Adds the token for conformance suites, which send none: `python -m tests.support.proxy GATEWAY_URL PORT [unique]`.

With `unique` it also makes each A2A message id unique, as the specification says they are. The TCK sends one id
many times and expects a new task each time, where the gateway sees a retry.
"""

import re
import sys
from contextlib import suppress
from uuid import uuid4

import aiohttp
from aiohttp import web

from tests.support.gateway import TOKEN

HOP_BY_HOP = ("connection", "content-length", "transfer-encoding")


def passed_on(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in HOP_BY_HOP]


async def relay(request):
    body = await request.read()
    if sys.argv[3:]:
        body = re.sub(rb'("messageId": ?"[^"]+)', rb"\1-" + uuid4().hex.encode(), body)
    headers = [*passed_on(request.headers), ("authorization", f"Bearer {TOKEN}")]
    async with (
        aiohttp.ClientSession(skip_auto_headers=["content-type", "accept"]) as session,
        session.request(request.method, sys.argv[1] + request.raw_path, headers=headers, data=body) as answer,
    ):
        response = web.StreamResponse(status=answer.status, headers=passed_on(answer.headers))
        with suppress(aiohttp.ClientError, ConnectionError):
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
        return response


if __name__ == "__main__":
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", relay)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[2]), handler_cancellation=True, print=None)
