"""Sends a request to an API, and says of each failure whether the request may have had an effect."""

import asyncio
from collections.abc import Callable
from http.cookiejar import DefaultCookiePolicy
from typing import Any

import httpx2
from pydantic_ai import ToolFailed

from app.core.outputs import readable
from app.tools.tool import CallLost, NotSent, TimedOut

LARGEST = 64 * 2**20
MOST_REDIRECTS = 5


class Client:
    def __init__(self) -> None:
        """This blocks, to read the certificates."""
        self._http = httpx2.AsyncClient(timeout=httpx2.Timeout(None, connect=10))
        self._http.cookies.jar.set_policy(_NoCookies())

    async def send(
        self, request: httpx2.Request, seconds: float, *, anywhere: bool = False
    ) -> tuple[httpx2.Response, bytes]:
        """It follows the redirects that keep its method, and leaves its origin only if it may go `anywhere`."""
        for name, value in self._http.headers.items():
            request.headers.setdefault(name, value)
        request.extensions["timeout"] = self._http.timeout.as_dict()
        try:
            async with asyncio.timeout(seconds):
                for _ in range(MOST_REDIRECTS):
                    response = await self._http.send(request, stream=True)
                    data, onward = await _read(response), response.next_request
                    repeated = onward and (request.method == "GET" or response.status_code in (307, 308))
                    if not (onward and repeated and (anywhere or same_origin(onward.url, request.url))):
                        break
                    request = onward
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.LocalProtocolError) as error:
            raise NotSent(f"{request.url.host} could not be reached: {error}") from None
        except TimeoutError:
            raise TimedOut(f"the API did not answer in {seconds:g} s") from None
        except httpx2.HTTPError as error:
            raise CallLost(f"the connection to the API was lost ({error})") from None
        return response, data

    async def close(self) -> None:
        await self._http.aclose()


class _NoCookies(DefaultCookiePolicy):
    """One caller's session must not become another's."""

    def set_ok(self, *_: Any) -> bool:
        return False


def same_origin(one: httpx2.URL, other: httpx2.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


async def _read(response: httpx2.Response) -> bytes:
    data = bytearray()
    try:
        async for piece in response.aiter_bytes():
            data += piece
            if len(data) > LARGEST:
                raise CallLost(f"the answer is over {LARGEST // 2**20} MiB")
    finally:
        await response.aclose()
    return bytes(data)


def result_of(response: httpx2.Response, data: bytes, mask: Callable[[str], str]) -> Any:
    status, media_type = response.status_code, response.headers.get("content-type", "").partition(";")[0].strip()
    binary = b"\0" in data[:2000] or media_type.startswith(("image/", "audio/", "application/pdf"))
    if response.is_success and binary:
        return readable(data, media_type or "application/octet-stream")
    text = mask(data.decode(response.encoding or "utf-8", "replace"))
    if response.is_success:
        return text or f"HTTP {status}, with no content."
    said, wait = f"HTTP {status}: {text[:2000] or response.reason_phrase}", response.headers.get("retry-after", "")
    if status == 429 or status >= 500:
        raise (NotSent if status == 429 else CallLost)(said, float(wait) if wait.isdecimal() else 0)
    if response.is_redirect:
        said = f"HTTP {status}. It leads to {mask(response.headers.get('location', 'nowhere'))}, which was not fetched."
    if status in (302, 303):  # a write that answers so has usually been done
        return said
    raise ToolFailed(said)
