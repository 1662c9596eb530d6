"""The tools that work in the sandbox: the functions of `app.programs`, and a project's own tests."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_ai import ToolFailed

import app
from app.core.encoding import Json, dumps
from app.flow.schemas import list_of, object_of
from app.sandbox.jails import JAILS
from app.tools.commands import COMMAND, Commands
from app.tools.own import TEXT, own_tool, text
from app.tools.tool import Invocation, Tool
from app.tools.workspace.files import Files, off_loop

OURS = Path(app.__file__).parent
START = f"import sys; sys.path.append({str(OURS.parent)!r}); from app.programs import main; main()"
OUTPUT_KEPT = 6000

TABLE = text("A CSV, TSV, JSON or Parquet file in the workspace.")
SQL = text("One DuckDB SELECT from the table `source`.")
RULES = list_of(object_of({"rule": TEXT, "condition": text("SQL that is true of a good row.")}))
TASK = {
    "source": TABLE,
    "target": text("The column to predict."),
    "features": list_of(TEXT) | {"minItems": 1},
    "kind": {"enum": ["classification", "regression"]},
}
MODEL = {"enum": ["linear", "forest", "boosting"]}
CODE = {"path": text("A Python file, or a folder.")}
READING: dict[str, tuple[str, Json]] = {
    "tables.describe_table": ("Give a table's columns, statistics and first rows.", {"source": TABLE}),
    "etl.validate_table": ("Count the rows that break each rule.", {"source": TABLE, "rules": RULES}),
    "etl.transform_table": ("Try a query on the good rows.", {"source": TABLE, "rules": RULES, "sql": SQL}),
    "etl.audit_table": ("Check a loaded table against its last audit record.", {"path": TABLE}),
    "learning.train_models": ("Cross-validate models on four fifths of a table.", TASK),
    "learning.evaluate_model": ("Score a model on the fifth that was held out.", TASK | {"model": MODEL}),
    "finance.measure_prices": ("Give returns, volatility and drawdown.", {"source": TABLE, "sql": SQL}),
    "finance.measure_statements": ("Give margins, returns, leverage and growth.", {"source": TABLE, "sql": SQL}),
    "review.lint": ("Run ruff.", CODE),
    "review.scan": ("Run bandit, a security scanner.", CODE),
}
WRITING: dict[str, tuple[str, Json]] = {
    "etl.load_table": (
        "Write the query's result, the rejected rows and an audit record.",
        {"path": TABLE, "source": TABLE, "rules": RULES, "sql": SQL},
    ),
    "learning.export_model": (
        "Save a fitted model and its card.",
        {"path": text("Ends in .joblib."), **TASK, "model": MODEL},
    ),
}


def tools(files: Files, commands: Commands) -> Iterator[Tool]:
    for program, (about, parameters) in (READING | WRITING).items():
        invoke = partial(_run_program, commands, program)
        tool = own_tool(program.partition(".")[2], about, invoke, parameters, **commands.fields)
        tool = replace(tool, invoke=invoke, read_only=program in READING)
        yield tool if tool.read_only else files.writer(tool)
    about = "Run a project's tests, and say whether they pass."
    yield own_tool("run_tests", about, partial(_run_tests, commands), {"test_command": COMMAND}, **commands.fields)


async def _run_program(commands: Commands, program: str, invocation: Invocation) -> Any:
    workspace = commands.workspace
    assert workspace
    known = (READING | WRITING)[program][1]
    arguments = {key: value for key, value in invocation.arguments.items() if key in known}
    for key in arguments.keys() & {"source", "path"}:
        arguments[key] = str((await off_loop(workspace.locate, arguments[key])).relative_to(workspace.root))
    if JAILS[commands.sandbox.spec.kind].container:
        python, needed = "python3", [OURS]
    else:
        python, needed = (
            sys.executable,
            await off_loop(lambda: [OURS, *(Path(p).resolve() for p in (sys.prefix, sys.base_prefix))]),
        )
    line = [python, "-I", "-B", "-c", START, program]
    outcome = await commands.carry_out(invocation, line, dumps(arguments), needed, writes=program in WRITING)
    said = outcome.output.strip()
    if outcome.code:
        raise ToolFailed(said[-2000:] or f"It ended with exit code {outcome.code}.")
    return json.loads(said.rpartition("\n")[2])


async def _run_tests(commands: Commands, invocation: Invocation, command: str) -> Json:
    outcome = await commands.carry_out(invocation, ["/bin/sh", "-c", command], "")
    if outcome.code in (126, 127):  # which would pass for a test that fails as it should
        raise ToolFailed(f"The command could not be started: {outcome.output[-2000:]}")
    return {"passed": outcome.code == 0, "output": outcome.output[-OUTPUT_KEPT:]}
