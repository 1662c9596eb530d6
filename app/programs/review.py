"""Runs a linter and a security scanner on Python code. Neither runs the code itself."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

MOST = 100
RULES = "E9,F,B,PLE,ASYNC"  # faults, and no matters of style
SEVERITIES = ["HIGH", "MEDIUM", "LOW"]


def _run(module: str, *arguments: str) -> str:
    import_module(module)
    done = subprocess.run(
        [sys.executable, "-I", "-B", "-m", module, *arguments], capture_output=True, text=True, check=False
    )
    if done.returncode > 1:
        raise ValueError(f"{module} failed: {done.stderr.strip()}")
    return done.stdout


def _ruff(path: str, *options: str) -> str:
    if not Path(path).exists():
        raise ValueError(f"{path} is not in the workspace.")
    return _run("ruff", "check", "--isolated", "--no-cache", *options, "--", path)


def _files(path: str) -> list[str]:
    """As ruff finds them, so without virtual environments and what git ignores."""
    return [os.path.relpath(file) for file in _ruff(path, "--show-files").splitlines() if file.endswith(".py")]


def _report(files: list[str], findings: Iterable[tuple[str, int, str, str]]) -> dict[str, Any]:
    lines = [f"{os.path.relpath(file)}:{line}: {code} {message}" for file, line, code, message in findings]
    return {"python_files": len(files), "count": len(lines), "findings": lines[:MOST]}


def lint(path: str) -> dict[str, Any]:
    files = _files(path)
    found = json.loads(_ruff(path, "--select", RULES, "--output-format", "json")) if files else []
    return _report(files, ((f["filename"], f["location"]["row"], f["code"], f["message"]) for f in found))


def scan(path: str) -> dict[str, Any]:
    if not (files := _files(path)):
        return _report(files, ())
    # B101 is any `assert`. The code under review doesn't get to excuse itself.
    found = json.loads(_run("bandit", "--quiet", "--format", "json", "--skip", "B101", "--ignore-nosec", "--", *files))
    results = sorted(found["results"], key=lambda f: SEVERITIES.index(f["issue_severity"]))
    findings = [
        (f["filename"], f["line_number"], f"{f['test_id']} {f['issue_severity']}", f["issue_text"]) for f in results
    ]
    return _report(files, [*((f["filename"], 1, "not scanned:", f["reason"]) for f in found["errors"]), *findings])
