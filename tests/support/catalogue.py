"""Many tools behind one stdio server."""

import json
from itertools import product

from tests.support.gateway import STDIO_SERVER

SUBJECTS = """invoice flight hotel recipe playlist calendar parcel ticket contact photo patient vehicle
mortgage lesson garden telescope podcast warehouse passport painting election volcano""".split()  # noqa: SIM905
VERBS = ["get", "list", "search", "create", "update", "delete", "archive", "share", "export", "compare", "rate", "copy"]


def tool(name, description, **fields):
    listed = {"name": name, "description": description, "inputSchema": {"type": "object"}}
    return listed | {"annotations": {"readOnlyHint": True}} | fields


def made_up(subjects=SUBJECTS):
    return [tool(f"{verb}_{noun}", f"{verb.title()} a {noun}.") for noun, verb in product(subjects, VERBS)]


def serving(name, tools, **keys):
    """The `servers` and `files` for a gateway. The server has only these tools."""
    entry = STDIO_SERVER | {"args": [*STDIO_SERVER["args"], f"{name}.json"], "env": {"ONLY": "1"}} | keys
    return {"servers": {name: entry}, "files": {f"{name}.json": json.dumps(tools)}}
