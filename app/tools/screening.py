"""Keeps a URL that a client names from reaching this machine or its network."""

import asyncio
import socket
from collections.abc import Collection
from ipaddress import ip_address
from typing import Any

import aiohttp
from yarl import URL

from app.core.errors import Invalid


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


def screened_session(url: str, allowed_hosts: Collection[str], seconds: float) -> aiohttp.ClientSession:
    """For requests to `url` that follow no redirect."""
    connector = aiohttp.TCPConnector(socket_factory=None if URL(url).host in allowed_hosts else _public_socket)
    return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(seconds))


def _public_socket(target: Any) -> socket.socket:
    family, kind, protocol, _, address = target
    if not is_public(address[0]):
        raise PermissionError(f"{address[0]} is not a public address")
    return socket.socket(family, kind, protocol)
