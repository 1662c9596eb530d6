"""narthex owners"""

import sys
from urllib.parse import quote

from app.cli.gateway import with_a_gateway
from app.core.errors import Invalid


def run(action: str, owner: str, yes: bool = False) -> int:
    path = f"api/owners/{quote(owner, safe='')}"
    if action == "export":
        with_a_gateway(lambda gateway: gateway.download(path, sys.stdout.buffer), existing=True)
    elif yes:
        with_a_gateway(lambda gateway: gateway.request("DELETE", path), existing=True)
        print("Erased.", file=sys.stderr)
    else:
        raise Invalid("This can't be undone. Add --yes if you mean it.")
    return 0
