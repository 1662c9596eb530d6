"""When a schedule is due, and what it then asks."""

from datetime import datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, StringConstraints

from app.core.encoding import well_formed
from app.core.identity import ADMIN
from app.core.spec import Spec

SHORT_FORMS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def next_time(cron: str, timezone: str, after: float) -> float | None:
    """As in Debian's cron, a time of day that the clocks skip comes at the end of the gap, and one they repeat once."""
    times = (time.timestamp() for time in CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(timezone))))
    return next((time for time in times if time > after), None)


def _a_cron(written: str) -> str:
    fields = SHORT_FORMS.get(written.strip().lower(), written).split()
    if len(fields) != 5:
        raise ValueError("give five fields: minute, hour, day of the month, month and day of the week")
    try:
        next(CronSim(cron := " ".join(fields), datetime.now()))
    except (CronSimError, StopIteration) as error:
        raise ValueError(str(error).lower() or "that time never comes") from None
    return cron


def _a_zone(name: str) -> str:
    try:
        return ZoneInfo(name.strip()).key
    except (KeyError, ValueError, OSError):
        raise ValueError("give a name from the time zone database, such as Europe/Lisbon") from None


Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(well_formed)]


class Timetable(Spec):
    cron: Annotated[str, Field(max_length=200), AfterValidator(_a_cron)]
    timezone: Annotated[str, Field(max_length=100), AfterValidator(_a_zone)] = "UTC"
    agent: Words = Field("assistant", max_length=256)
    query: Words = Field(max_length=100_000)
    missed: Literal["once", "skip"] = "once"
    """Whether times that pass while the gateway is down lead to one run, or to none."""


class ScheduleSpec(Timetable):
    owner: str = ADMIN
