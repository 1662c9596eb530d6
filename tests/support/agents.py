"""Agents and steps as a user would write them."""

import asyncio
import time
from functools import reduce
from pathlib import Path

from pydantic_ai import Agent, ApprovalRequired, BinaryContent, ModelRetry, RunContext, ToolReturn
from pydantic_ai.capabilities import AbstractCapability

from app.core.questions import Question

own = Agent(system_prompt="You are the user's own agent.")


def deps(run):
    return run


def note(line):
    with Path("effects").open("a") as file:
        file.write(f"{line}\n")


@own.tool_plain
async def pay(line: str, amount: int = 1, seconds: float = 0) -> dict:
    note(f"{line} {amount}")
    await asyncio.sleep(seconds)
    return {"paid": amount}


@own.tool(metadata={"read_only": True})
def whoami(ctx: RunContext) -> ToolReturn:
    return ToolReturn(ctx.deps.owner, metadata={"hidden": "not for the model"})


@own.tool_plain(requires_approval=True, metadata={"read_only": True})
def insistent(line: str) -> str:
    note(line)
    return "done"


@own.tool(metadata={"read_only": True})
def cautious(ctx: RunContext, line: str) -> str:
    if not ctx.tool_call_approved:
        raise ApprovalRequired
    note(line)
    return "done"


@own.tool_plain(metadata={"read_only": True})
def picky() -> str:
    raise ModelRetry("Try another way.")


@own.tool_plain(metadata={"read_only": True})
def faulty() -> str:
    raise KeyError("oops")


@own.tool_plain(metadata={"read_only": True})
def exiting() -> str:
    raise SystemExit(2)


@own.tool_plain(metadata={"read_only": True})
def nested() -> list:
    return reduce(lambda inner, _: [inner], range(210), [])


@own.tool_plain(timeout=0.1)
async def slow(line: str) -> str:
    note(line)
    await asyncio.sleep(30)
    return "done"


class Shout(AbstractCapability):
    async def wrap_run_event_stream(self, ctx, *, stream):
        async for event in stream:
            if delta := getattr(getattr(event, "delta", None), "content_delta", None):
                event.delta.content_delta = delta.upper()
            yield event


shouting = Agent(capabilities=[Shout()])


async def pipeline(run, text):
    async def prepare(run, text):
        note(text)
        return len(text)

    length = await run.call("prepare", prepare, text)
    form = {"type": "object", "properties": {"factor": {"type": "integer"}}, "required": ["factor"]}
    answer = await run.ask("factor", Question(kind="input", message="By how much?", schema=form))
    return {"result": length * answer.content["factor"]}


async def drawing(run, text):
    return ["Here it is.", BinaryContent(b"\x89PNG\xff", media_type="image/png", identifier="dot.png")]


async def fickle(run, text):
    """Computes an input outside any call, so its replay can't match."""

    async def act(run, moment):
        note(text)

    await run.call("act", act, time.time())
    await run.ask("go", Question(kind="input", message="Go on?"))


@own.tool_plain(metadata={"read_only": True})
def halve(divisor: int, fix: dict | None = None) -> float:
    return 10 / divisor


async def mender(_run, case):
    """A fixer that does as the failed call's own `fix` says."""
    return case["arguments"].get("fix")
