"""narthex audit"""

import sys

from app.cli.gateway import with_a_gateway


def run(action: str, head: str | None = None, after: int = 0) -> int:
    if action == "export":
        with_a_gateway(lambda gateway: gateway.download(f"api/audit?after={after}", sys.stdout.buffer), existing=True)
        return 0
    params = {"head": head.strip()} if head else {}
    found = with_a_gateway(lambda gateway: gateway.request("GET", "api/audit/verify", params=params), existing=True)
    if found["problem"]:
        print(f"The audit record is broken. {found['problem']}", file=sys.stderr)
        return 1
    print(f"All {found['rows']} rows are intact. Keep this head somewhere else:", file=sys.stderr)
    print(found["head"])
    return 0
