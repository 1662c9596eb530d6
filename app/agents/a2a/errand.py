"""One task at a peer: sent once, followed across restarts, and with its questions put to our user."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any, cast

import httpx
from a2a import types as a2a
from a2a.client import Client
from a2a.client.errors import A2AClientError
from a2a.utils.errors import A2AError, InternalError, TaskNotFoundError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict, ParseDict
from pydantic import TypeAdapter, ValidationError

from app.agents.a2a.parts import from_part, to_part
from app.agents.a2a.progress import Progress, State
from app.agents.a2a.remote import FAILURES, Unreachable, connected
from app.agents.peer import Peer
from app.core.calls import UNKNOWN
from app.core.encoding import Json, digest, plain
from app.core.errors import PeerError
from app.core.events import AgentStarted
from app.core.messages import Message
from app.core.outputs import parts_of, text_of
from app.core.questions import Question
from app.core.run import REMOTE_WORK, Run

POLL_SECONDS = 0.5
MAX_ROUNDS = 100
QUESTION = TypeAdapter(Question)
OPEN_QUESTION = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}


class Errand:
    def __init__(self, peer: Peer, run: Run) -> None:
        self._peer, self._run, self._progress = peer, run, Progress(run)
        self._effect = f"the agent '{peer.name}'"
        self._ids: Json = {}
        self._heard = 0.0

    async def carry_out(self, input: Any) -> Any:
        run = self._run
        if "/" in run.path and not run.recall("announced"):
            run.record("announced", True)
            run.emit(AgentStarted(self._peer.name))
        items, self._ids = self._opening(input)
        what = {"input": text_of(plain(items))}
        await self._ask_if_in_doubt(what)
        for round in range(MAX_ROUNDS):
            if not (asked := run.recall(f"asked.{round}")):
                await self._send_once(round, items, what)
                if self._at_work:
                    await self._persist(self._follow)
                if self._progress.task.status.state != State.TASK_STATE_INPUT_REQUIRED:
                    return await self._conclude()
                run.record(f"asked.{round}", asked := self._question())
            self._ids = run.recall(f"sent.{round}")
            items = await self._answer(round, asked)
        raise PeerError(f"The agent '{self._peer.name}' was still asking after {MAX_ROUNDS} answers.")

    async def _ask_if_in_doubt(self, what: Json) -> None:
        run = self._run
        begun = run.recall("sent.0") or run.effects.unsettled(f"{run.path}/0")
        if begun or not (run.asked("again") or run.restored or run.effects.in_doubt(self._effect, what)):
            return
        doubt = f"Send this to {self._effect} again? An earlier try may already have taken effect."
        decision = await run.ask("again", Question(kind="tool", tool=self._peer.name, arguments=what, message=doubt))
        if not decision.approved:
            raise PeerError(f"The user chose not to send this to {self._effect} again.")

    def _opening(self, input: Any) -> tuple[list[Any], Json]:
        """As the run's first step it gets the user's files too, and goes on in the context that the chat has there."""
        if "/" in self._run.path:
            return parts_of(plain(input)), {}
        transcript = self._run.transcript[::-1]
        context = next((m.notes["context_id"] for m in transcript if m.notes.get("peer") == self._peer.url), "")
        return list(next(m for m in transcript if m.role == "user").content), {"context_id": context}

    async def _send_once(self, round: int, items: list[Any], what: Json) -> None:
        run, path = self._run, f"{self._run.path}/{round}"
        if sent := run.recall(f"sent.{round}"):
            self._ids = sent
            ParseDict(run.recall(f"answered.{round}") or {}, self._progress.task)
            return
        if run.effects.unsettled(path):
            raise PeerError(UNKNOWN.format(reason=f"the gateway stopped while it was writing to {self._effect}"))
        message = a2a.Message(
            message_id=digest(run.id, path), role=a2a.Role.ROLE_USER, parts=map(to_part, items), **self._ids
        )
        message.metadata.update({"agent": self._peer.skill} if self._peer.skill else {})

        async def send(client: Client, _streams: bool) -> None:
            await run.effects.begin(path, self._effect, what, "rule")
            cause = ""
            try:
                async with aclosing(cast(Any, client.send_message(a2a.SendMessageRequest(message=message)))) as stream:
                    async for news in stream:
                        self._progress.take(news)
                        await self._acknowledge(round, path)
                        # A stream may open with the task as it stood before our answer.
                        if not self._progress.busy and not (round and news.HasField("task")):
                            return
            except FAILURES as error:
                if run.effects.unsettled(path) and _was_refused(error):
                    run.effects.settle(path)
                    raise PeerError(f"The agent '{self._peer.name}' did not take the message: {error}") from None
                cause = f" ({error})"
            if run.effects.unsettled(path):
                run.effects.give_up(path)
                raise PeerError(UNKNOWN.format(reason=f"{self._effect} did not acknowledge the message{cause}"))

        await self._persist(send, patient=round > 0)

    async def _acknowledge(self, round: int, path: str) -> None:
        run, task = self._run, self._progress.task
        if not run.effects.unsettled(path) or (self._progress.busy and not task.id):
            return
        run.effects.settle(path)
        self._ids = {"task_id": task.id, "context_id": task.context_id}
        run.record(f"sent.{round}", self._ids)
        if not task.id:  # a message was the whole answer, and there is nowhere to get it again
            run.record(f"answered.{round}", MessageToDict(task))
        elif not round:
            run.record("task", {"agent": self._peer.name, "id": task.id}, REMOTE_WORK)
        await run.commit()

    async def _follow(self, client: Client, streams: bool) -> None:
        id, progress = self._ids["task_id"], self._progress
        while self._at_work:
            if streams:
                with suppress(UnsupportedOperationError, TaskNotFoundError):  # it has ended
                    async with aclosing(cast(Any, client.subscribe(a2a.SubscribeToTaskRequest(id=id)))) as stream:
                        async for news in stream:
                            progress.take(news)
                            self._heard = time.monotonic()
                            if not self._at_work:
                                break
            progress.take(a2a.StreamResponse(task=await client.get_task(a2a.GetTaskRequest(id=id, history_length=0))))
            self._heard = time.monotonic()
            await asyncio.sleep(POLL_SECONDS * self._at_work)

    async def _persist(self, work: Callable[[Client, bool], Any], *, patient: bool = True) -> None:
        """A peer that holds our task may be restarting, so it is given time."""
        self._heard = time.monotonic()
        while True:
            try:
                async with connected(self._peer) as (client, streams):
                    await work(client, streams)
                    return
            except (Unreachable, A2AClientError, InternalError) as error:
                if not patient or time.monotonic() - self._heard > self._peer.patience:
                    raise PeerError(f"The agent '{self._peer.name}' is out of reach: {error}") from None
            except FAILURES as error:
                raise PeerError(f"The agent '{self._peer.name}' lost track of its task: {error}") from None
            await asyncio.sleep(POLL_SECONDS)

    @property
    def _at_work(self) -> bool:
        """So is another Narthex that asks what our key may not approve, since one of its own people must."""
        for data in map(from_part, self._progress.task.status.message.parts):
            with suppress(LookupError, TypeError):
                return data["requests"][0]["can_decide"] is False
        return self._progress.busy

    def _question(self) -> Json:
        """Another Narthex says exactly what it asks. Any other peer asks in words."""
        for data in map(from_part, self._progress.task.status.message.parts):
            with suppress(LookupError, TypeError, ValidationError):
                theirs = data["requests"][0]
                question = QUESTION.validate_python(
                    {key: theirs[key] for key in ("kind", "tool", "arguments", "message", "schema")}
                )
                if question.kind != "frontend":
                    return {"question": plain(question), "request_id": theirs["request_id"]}
        words = self._progress.remark or "It needs more input."
        return {"question": plain(Question(kind="input", message=words, schema=OPEN_QUESTION))}

    async def _answer(self, round: int, asked: Json) -> list[Any]:
        question = asked["question"] | {"message": f"{self._peer.name} asks: {asked['question']['message']}"}
        decision = await self._run.ask(f"answer.{round}", Question(**question))
        self._progress.task.ClearField("status")
        if request_id := asked.get("request_id"):
            given = {"arguments": decision.arguments, "feedback": decision.feedback, "content": decision.content}
            return [{"request_id": request_id, "decision": "approve" if decision.approved else "deny", **given}]
        if decision.approved:
            return [decision.content["answer"]]
        return [f"No. The user declined to answer. {decision.feedback or ''}".strip()]

    async def _conclude(self) -> Any:
        progress = self._progress
        if (state := progress.task.status.state) != State.TASK_STATE_COMPLETED:
            how = State.Name(state).removeprefix("TASK_STATE_").lower()
            raise PeerError(f"The task of the agent '{self._peer.name}' ended as {how}. {progress.remark}".strip())
        progress.show(text := text_of(output := progress.output))
        if "/" not in self._run.path:
            answer = Message.assistant(text, progress.message_id)
            answer.body.metadata = {"peer": self._peer.url, "context_id": progress.task.context_id}
            self._run.append(answer := await self._run.release(answer))
            return output if answer.text == text else answer.text
        return output


def _was_refused(error: Exception) -> bool:
    """Whether the peer surely did nothing."""
    if not isinstance(error, A2AClientError):
        return isinstance(error, A2AError) and not isinstance(error, InternalError)
    cause = error.__cause__
    if isinstance(cause, httpx.HTTPStatusError):
        return cause.response.is_client_error
    return isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
