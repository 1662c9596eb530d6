"""Names for pooled tools. They depend on the config alone, never on which servers happen to be up."""

import re
from collections.abc import Collection

from app.core.encoding import digest
from app.tools.tool import OWN_PREFIX

LONGEST = 64
ILLEGAL = re.compile(r"[^a-zA-Z0-9_-]")


def prefixes_for(servers: Collection[str]) -> dict[str, str]:
    legal = {server: re.sub(r"^(?=[^a-zA-Z_])", "_", ILLEGAL.sub("_", server)) for server in servers}
    taken = [OWN_PREFIX, *legal.values()]
    return {
        server: prefix
        if len(prefix) <= LONGEST / 2 and (taken.count(prefix) == 1 or server == prefix != OWN_PREFIX)
        else f"{prefix[:24]}-{digest(server)[:6]}"
        for server, prefix in legal.items()
    }


def name_for(prefix: str, tool: str, prefixes: Collection[str]) -> str:
    """`<prefix>_<tool>`, with a hash if that had to be altered or could be another server's."""
    name = f"{prefix}_{ILLEGAL.sub('_', tool)}"
    trespassing = any(len(other) > len(prefix) and name.startswith(f"{other}_") for other in (OWN_PREFIX, *prefixes))
    if len(name) > LONGEST or ILLEGAL.search(tool) or trespassing:
        return f"{name[: LONGEST - 9]}_{digest(prefix, tool)[:8]}"
    return name
