"""What happens below a run's first step, as AG-UI's steps, subagents and activities."""

from collections.abc import Iterator, Sequence

from app.core import events
from app.core.encoding import Json
from app.core.events import Logged, owner_of
from app.protocols.ag_ui.speech import Said, Speech
from app.runtime.requests import Request


class Steps:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._open: dict[str, None] = {}
        self._agents: dict[str, tuple[Json, Speech]] = {}
        self._plans: dict[str, list[Json]] = {}
        self._tasks: dict[str, int] = {}

    def rejoin(self, earlier: Sequence[Logged]) -> Iterator[Json]:
        """Each stream opens again what is still going on."""
        for logged in earlier:
            list(self.translate(logged.step, logged.event))
        yield from ({"type": "STEP_STARTED", "stepName": step} for step in self._open)
        yield from (started for started, _ in self._agents.values())
        yield from map(self._snapshot, self._plans)

    def translate(self, step: str, event: events.Event) -> Iterator[Json]:
        match event:
            case events.StepStarted():
                self._open[step] = None
                yield {"type": "STEP_STARTED", "stepName": step}
                yield from self._mark(step, "running")
            case events.AgentStarted() if step not in self._agents:
                self._agents[step] = (started := self._started(step, event.agent)), Speech()
                yield started
            case events.Planned():
                self._plans[step] = [{**vars(task), "status": "pending"} for task in event.tasks]
                self._tasks |= {f"{step}/{task.id}": position for position, task in enumerate(event.tasks)}
                yield self._snapshot(step)
            case events.StepFinished():
                if event.status == "completed":
                    yield from self._end_agent(step, "SUBAGENT_FINISHED")
                else:
                    yield from self._end_agent(step, "SUBAGENT_ERROR", message=f"Its step {event.status}.")
                yield from self._mark(step, event.status)
                self._plans.pop(step, None)
                if self._open.pop(step, True) is None:
                    yield {"type": "STEP_FINISHED", "stepName": step}

    def say(self, step: str, event: Said) -> Iterator[Json]:
        if step in self._agents:
            yield from self._attributed(step, self._agents[step][1].translate(event))

    def hush(self, step: str | None = None) -> Iterator[Json]:
        """End the unfinished messages of one agent, or of all."""
        for speaker in self._agents if step is None else self._agents.keys() & {step}:
            yield from self._attributed(speaker, self._agents[speaker][1].close())

    def close(self, waiting: Sequence[Request]) -> Iterator[Json]:
        for step in reversed([*self._agents]):
            if waiting:
                own = [request.id for request in waiting if self.raiser_of(request) == self._id(step)]
                yield from self._end_agent(
                    step, "SUBAGENT_FINISHED", outcome={"type": "suspended", "interruptIds": own}
                )
            else:
                yield from self._end_agent(step, "SUBAGENT_ERROR", message="The run ended first.")
        while self._open:
            yield {"type": "STEP_FINISHED", "stepName": self._open.popitem()[0]}

    def raiser_of(self, request: Request) -> str | None:
        return self._id(step) if (step := owner_of(f"{request.step}/", self._agents)) else None

    def _id(self, step: str) -> str:
        return f"{self._run_id}/{step}"

    def _started(self, step: str, agent: str) -> Json:
        started = {"type": "SUBAGENT_STARTED", "subagentRunId": self._id(step), "name": agent}
        if parent := owner_of(step, self._agents):
            started["parentSubagentRunId"] = self._id(parent)
        above = parent or step.partition("/")[0]
        if f"{above}/{(first := step.removeprefix(f'{above}/').partition('/')[0])}" not in self._open:
            started["parentToolCallId"] = first
        return started

    def _end_agent(self, step: str, type: str, **fields: object) -> Iterator[Json]:
        if step in self._agents:
            yield from self.hush(step)
            del self._agents[step]
            yield {"type": type, "subagentRunId": self._id(step), **fields}

    def _attributed(self, step: str, said: Iterator[Json]) -> Iterator[Json]:
        return (event | {"subagentRunId": self._id(step)} for event in said)

    def _activity(self, type: str, plan: str, **fields: object) -> Json:
        return {"type": type, "messageId": f"{self._id(plan)}#plan", "activityType": "PLAN", **fields}

    def _snapshot(self, plan: str) -> Json:
        return self._activity("ACTIVITY_SNAPSHOT", plan, content={"tasks": [{**task} for task in self._plans[plan]]})

    def _mark(self, step: str, status: str) -> Iterator[Json]:
        if step in self._tasks and (plan := step.rpartition("/")[0]) in self._plans:
            self._plans[plan][position := self._tasks[step]]["status"] = status
            patch = [{"op": "replace", "path": f"/tasks/{position}/status", "value": status}]
            yield self._activity("ACTIVITY_DELTA", plan, patch=patch)
