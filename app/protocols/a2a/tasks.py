"""A run as a task, and its events as updates to it. The answer is the task's one artifact."""

import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from a2a import types as a2a
from google.protobuf.timestamp_pb2 import Timestamp

from app.agents.a2a.parts import to_part
from app.api.approvals import view_of
from app.api.common import Identified
from app.core import events
from app.core.errors import NotFound
from app.core.events import Problem, RunFinished, Status
from app.core.outputs import caption, parts_of
from app.protocols.asking import wording
from app.protocols.following import follow
from app.runtime.admission import Ticket
from app.runtime.requests import Request
from app.runtime.runtime import RunView

Update = a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent

ANSWER = "answer"
STATES: dict[Status, a2a.TaskState] = {
    "queued": a2a.TaskState.TASK_STATE_SUBMITTED,
    "running": a2a.TaskState.TASK_STATE_WORKING,
    "waiting": a2a.TaskState.TASK_STATE_INPUT_REQUIRED,
    "completed": a2a.TaskState.TASK_STATE_COMPLETED,
    "failed": a2a.TaskState.TASK_STATE_FAILED,
    "cancelled": a2a.TaskState.TASK_STATE_CANCELED,
}


class Tasks:
    """One run's."""

    def __init__(self, caller: Identified, run_id: str, chat_id: str) -> None:
        self._caller, self._run_id, self._chat_id = caller, run_id, chat_id
        self._ids: Any = {"task_id": run_id, "context_id": chat_id}
        self._speaking, self._said = "", list[str]()

    def opening(self) -> a2a.Task:
        """For a stream whose updates will bring it up to date."""
        return a2a.Task(id=self._run_id, context_id=self._chat_id, status=self.status("running", time.time()))

    async def snapshot(self, run: RunView, requests: Sequence[Request], history: int | None) -> a2a.Task:
        """With the last `history` messages, or all."""
        waiting = [request for request in requests if not request.decision and run.status == "waiting"]
        status = self.status(run.status, run.updated_at, waiting, run.error)
        task = a2a.Task(id=run.id, context_id=run.chat_id, status=status)
        if run.status == "completed":
            task.artifacts.append(_artifact(parts_of(run.output)))
        if history != 0:
            task.history.extend((await self._history(run, requests))[-(history or 0) :])
        return task

    async def _history(self, run: RunView, requests: Sequence[Request]) -> list[a2a.Message]:
        history = []
        with suppress(NotFound):
            async with self._caller.runtime.chat(self._caller.owner, run.chat_id) as chat:
                sent = [m for m in chat.messages.values() if m.run_id == run.id and m.role == "user"]
            history += [self._message(m.id, map(caption, m.content), a2a.Role.ROLE_USER) for m in sent]
        for request in requests:
            if request.decision:
                history.append(self._message(request.id, [wording(request)]))
                reply = request.decision.reply or {"id": f"{request.id}-reply", "text": request.decision.verdict}
                history.append(self._message(reply["id"], [reply["text"]], a2a.Role.ROLE_USER))
        return history

    def _message(self, id: str, items: Any, role: a2a.Role = a2a.Role.ROLE_AGENT) -> a2a.Message:
        return a2a.Message(message_id=id, role=role, parts=map(to_part, items), **self._ids)

    def status(
        self, status: Status, when: float, waiting: Sequence[Request] = (), error: Problem | None = None
    ) -> a2a.TaskStatus:
        message, timestamp = None, Timestamp()
        timestamp.FromMilliseconds(int(when * 1000))
        if error:
            message = self._message(f"{self._run_id}-error", [error.detail, error])
        elif asked := [request for request in waiting if request.question.kind != "frontend"]:
            views = [view_of(request, self._caller.identity).model_dump(by_alias=True) for request in asked]
            message = self._message(asked[0].id, ["\n\n".join(map(self._in_words, asked)), {"requests": views}])
        elif status == "waiting":  # for another client's own tool, or no longer
            status = "running"
        return a2a.TaskStatus(state=STATES[status], message=message, timestamp=timestamp)

    def _in_words(self, request: Request) -> str:
        form = request.question.kind == "input" and request.question.schema
        asked = request.bars(self._caller.identity) or f"Reply {'with the answer' if form else 'approve or deny'}"
        return f"{wording(request)}\n{asked.rstrip('.')} (request {request.id})."

    async def updates(self, ticket: Ticket, known: set[str]) -> AsyncGenerator[Update]:
        """Until the run ends, or pauses on a request that is not `known`."""
        async with aclosing(follow(self._caller, ticket)) as batches:
            async for batch in batches:
                for logged in batch.events:
                    if "/" not in logged.step and (chunk := self._chunk(logged.event)):
                        yield chunk
                    elif isinstance(logged.event, events.ApprovalResolved) and logged.event.request_id in known:
                        known = set()
                        yield self._changed("running")
                if batch.ending:
                    for update in self._ending(batch.ending):
                        yield update
                elif {request.id for request in batch.waiting if request.question.kind != "frontend"} - known:
                    yield self._changed("waiting", batch.waiting)
                    return

    def _chunk(self, event: events.Event) -> Update | None:
        """Each of the model's responses replaces the one before, so what stays is the last."""
        if not isinstance(event, events.TextDelta):
            return None
        if not (append := self._speaking == event.message_id):
            self._speaking, self._said = event.message_id, []
        self._said.append(event.text)
        return a2a.TaskArtifactUpdateEvent(artifact=_artifact([event.text]), append=append, **self._ids)

    def _ending(self, ending: RunFinished) -> Iterator[Update]:
        if ending.status == "completed":
            streamed = bool(self._said) and ending.output == "".join(self._said)
            artifact = _artifact([""] if streamed else parts_of(ending.output))
            yield a2a.TaskArtifactUpdateEvent(artifact=artifact, append=streamed, last_chunk=True, **self._ids)
        yield self._changed(ending.status, error=ending.error)

    def _changed(self, status: Status, waiting: Sequence[Request] = (), error: Problem | None = None) -> Update:
        return a2a.TaskStatusUpdateEvent(status=self.status(status, time.time(), waiting, error), **self._ids)


async def task_of(caller: Identified, run: RunView, history: int | None = None) -> a2a.Task:
    needed = history != 0 or run.status == "waiting"
    requests = await caller.runtime.approvals.of_run(run.id) if needed else []
    return await Tasks(caller, run.id, run.chat_id).snapshot(run, requests, history)


def _artifact(items: list[Any]) -> a2a.Artifact:
    return a2a.Artifact(artifact_id=ANSWER, name=ANSWER, parts=map(to_part, items))
