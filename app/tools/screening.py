"""Keeps a URL that a client names from reaching this machine or its network."""

import asyncio
import socket
from collections.abc import Collection, Mapping
from ipaddress import ip_address
from typing import Any

import aiohttp
from yarl import URL

from app.core.errors import Invalid

POST_SECONDS = 15


def is_public(address: str) -> bool:
    ip = ip_address(address.partition("%")[0])
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


async def screen(url: str, allowed_hosts: Collection[str]) -> None:
    """Tell the client at once. It is `screened_session` that protects, since a name may resolve differently later."""
    try:
        parsed = URL(url)
        if parsed.scheme not in ("http", "https") or not parsed.host or parsed.user:
            raise ValueError
        if parsed.host in allowed_hosts:
            return
        found = await asyncio.get_running_loop().getaddrinfo(parsed.raw_host, parsed.port, type=socket.SOCK_STREAM)
    except (ValueError, OSError):
        raise Invalid("url: give an http or https URL, with no password, whose host can be found.") from None
    if not all(is_public(str(address[0])) for *_, address in found):
        raise Invalid(f"url: '{parsed.host}' is not a public address. Add it to NARTHEX_WEBHOOK_HOSTS to allow it.")


async def post(url: str, allowed_hosts: Collection[str] | None, body: str, headers: Mapping[str, str]) -> int | str:
    """Send JSON, and give the answer's status or else what went wrong. None allows any host, as the operator may."""
    try:
        async with (
            screened_session(
                url, [URL(url).host or ""] if allowed_hosts is None else allowed_hosts, POST_SECONDS
            ) as session,
            session.post(
                url, data=body, headers={**headers, "content-type": "application/json"}, allow_redirects=False
            ) as response,
        ):
            return response.status
    except (aiohttp.ClientError, TimeoutError) as error:
        return type(error).__name__


def screened_session(url: str, allowed_hosts: Collection[str], seconds: float) -> aiohttp.ClientSession:
    """For requests to `url` that follow no redirect."""
    connector = aiohttp.TCPConnector(socket_factory=None if URL(url).host in allowed_hosts else _public_socket)
    return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(seconds))


def _public_socket(target: Any) -> socket.socket:
    family, kind, protocol, _, address = target
    if not is_public(address[0]):
        raise PermissionError(f"{address[0]} is not a public address")
    return socket.socket(family, kind, protocol)
