"""The tool with which an agent makes a schedule."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import ValidationError
from pydantic_ai import ToolFailed

from app.core.encoding import Json
from app.core.errors import Invalid, describe
from app.core.run import Run
from app.runtime.schedules import NewSchedule, Schedules
from app.tools.own import TEXT, own_tool, text
from app.tools.tool import Invocation, Tool

PARAMETERS = {"name": TEXT, "cron": TEXT, "timezone": text("Such as Europe/Lisbon."), "query": text("The task.")}


def schedule_tool(schedules: Schedules) -> Tool:
    async def check(tool: Tool, _run: Run, arguments: Json) -> Tool:
        _wanted(arguments)
        return tool

    async def add(invocation: Invocation, *_: Any) -> str:
        await invocation.begin()
        try:
            made = await schedules.add(invocation.run.owner, _wanted(invocation.arguments), "agent")
        except Invalid as error:
            raise ToolFailed(str(error)) from None
        first = datetime.fromtimestamp(made.next_at, ZoneInfo(made.timezone))
        return f"Scheduled, first for {first:%A %Y-%m-%d %H:%M %Z}. The user can pause or delete it in the console."

    about = "Have a task done at regular times, each in a new chat."
    fields: Json = {"always_asks": True, "trusted": True, "fixable": False, "capabilities": ("schedules",)}
    # Those who share a key could neither see nor stop what they had scheduled.
    return own_tool(
        "schedule", about, add, PARAMETERS, narrow=check, shown_if=lambda run: run.frontend.person == "", **fields
    )


def _wanted(arguments: Json) -> NewSchedule:
    try:
        return NewSchedule.model_validate({key: arguments.get(key) for key in PARAMETERS})
    except ValidationError as error:
        raise ToolFailed(describe(error.errors())) from None
