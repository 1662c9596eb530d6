"""The official suite, through the gateway, with a fixture server behind it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT, require
from tests.support.gateway import eventually, free_port, listening

SUITE = ROOT / "tests/node/node_modules/@modelcontextprotocol/conformance"
FULL_SERVER = {"command": sys.executable, "args": [str(ROOT / "tests/support/full_server.py")]}


def recent_node():
    for node in (Path(folder, "node") for folder in os.environ["PATH"].split(os.pathsep)):
        if node.is_file() and int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"])) >= 22:
            return node
    return None


@pytest.mark.parametrize(("revision", "count"), [("2025-11-25", 30), ("2026-07-28", 37)])
def test_every_required_scenario_passes(launch, tmp_path, revision, count):
    node = require(SUITE.exists() and recent_node(), "Node 22 and the packages of tests/node")
    servers = {"test": FULL_SERVER, "json": FULL_SERVER | {"includeTools": ["schema_*"]}}
    gateway, port = launch({"approvals": [{"tools": "test_*", "rule": "allow"}]}, servers), free_port()
    with subprocess.Popen([sys.executable, "-m", "tests.support.proxy", gateway.url, str(port)], cwd=ROOT) as proxy:
        try:
            eventually(lambda: listening(port) and gateway.tools())
            options = ["--url", f"http://127.0.0.1:{port}/mcp", "--requirements", revision, "--output-dir", tmp_path]
            suite = subprocess.run([node, SUITE / "dist/index.js", "server", *options], capture_output=True, text=True)
        finally:
            proxy.kill()
    print(suite.stdout.partition("=== SUMMARY ===")[2])
    required = re.search(r"^server:\n((?:  - .*\n)+)", (SUITE / f"requirements/{revision}.yaml").read_text(), re.M)[1]
    scenarios, faults = required.replace("- ", "").split(), {}
    for scenario in (*scenarios, "json-schema-2020-12"):
        (checks,) = tmp_path.glob(f"server-{scenario}-20*/checks.json")
        faults |= {
            c["id"]: c.get("errorMessage")
            for c in json.loads(checks.read_text())
            if c["status"] in ("FAILURE", "WARNING")
        }
    assert (len(scenarios), faults) == (count, {})
