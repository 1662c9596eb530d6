"""Requests that are generated from /openapi.json."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.gateway import TOKEN

# One never ends, and the other would index this machine's folders.
LEFT_OUT = ("follow_changes", "index_a_folder")


@pytest.mark.timeout(600)
def test_no_generated_request_gets_a_5xx(launch):
    gateway = launch()
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{gateway.url}/openapi.json",
        "--url",
        gateway.url,
    ]
    command += ["--header", f"Authorization: Bearer {TOKEN}", "--checks", "not_a_server_error", "--seed", "9"]
    command += ["--phases", "examples,fuzzing", "--max-examples", "8", "--suppress-health-check", "all"]
    command += ["--exclude-operation-id-regex", "|".join(LEFT_OUT), "--generation-database", "none", "--no-color"]
    done = subprocess.run(command, cwd=gateway.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-10_000:]
