"""narthex keys"""

import sys
import time
from typing import Any
from urllib.parse import quote

from app.cli.gateway import Gateway, with_a_gateway
from app.cli.text import printable


def run(action: str, **options: Any) -> int:
    work: Any = {"create": _create, "list": _list, "revoke": _revoke}[action]
    with_a_gateway(lambda gateway: work(gateway, **options))
    return 0


async def _create(gateway: Gateway, name: str, role: str, tenant: str | None, days: float | None) -> None:
    wanted = {"name": name, "role": role, "tenant": tenant, "seconds": days and days * 86_400}
    made = await gateway.request("POST", "api/keys", json=wanted)
    print(made["key"])
    print(f"Key {made['id']} is for {made['owner']}, as {role}. It will not be shown again.", file=sys.stderr)


async def _list(gateway: Gateway) -> None:
    for key in await gateway.items("api/keys"):
        print(printable(f"{key['id']}  {key['role']:8}  {_standing(key):18}  {key['owner']}"))


def _standing(key: dict[str, Any]) -> str:
    if key["revoked_at"] or not (expiry := key["expires_at"]):
        return "revoked" if key["revoked_at"] else "active"
    return "expired" if expiry <= time.time() else time.strftime("expires %Y-%m-%d", time.localtime(expiry))


async def _revoke(gateway: Gateway, id: str) -> None:
    await gateway.request("DELETE", f"api/keys/{quote(id, safe='')}")
    print("Revoked.", file=sys.stderr)
