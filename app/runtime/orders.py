"""The changes that can be made to a chat. Each is plain data, as another replica may have to carry it out."""

import time
from dataclasses import dataclass, field, replace
from typing import Literal

from app.core.encoding import new_id, plain
from app.core.questions import Decision, Remember
from app.core.run import Frontend
from app.db import chats, requests
from app.db.writer import Write
from app.knowledge.documents.document import CHAT
from app.runtime.admission import Admission, RunRequest, Ticket
from app.runtime.chat import Chat
from app.runtime.executor import Executor
from app.runtime.requests import Request
from app.runtime.run import LoadedRun


@dataclass(kw_only=True)
class _Order:
    """To carry one out again, as after a takeover, changes nothing more."""

    owner: str
    chat_id: str
    id: str = field(default_factory=new_id)


@dataclass(kw_only=True)
class Admit(_Order):
    request: RunRequest
    specs: str
    kind: Literal["admit"] = "admit"

    async def carry_out(self, executor: Executor, chat: Chat) -> Ticket:
        catalog = executor.library.pinned(self.owner, self.specs)
        return await Admission(executor, catalog, self.request, self.id if executor.db.shared else None).admit(chat)


@dataclass(kw_only=True)
class Decide(_Order):
    run_id: str
    answers: list[tuple[str, Decision, Remember | None]]
    frontend: Frontend | None
    kind: Literal["decide"] = "decide"

    async def carry_out(self, executor: Executor, chat: Chat) -> bool:
        """Whether any answer was in time."""
        if self.run_id in chat.runs:
            run = await executor.load(chat, self.run_id)
            still_open = {request.id: request for request in run.requests.open}
            applied = [
                self._apply(run, still_open.pop(id), said, kept) for id, said, kept in self.answers if id in still_open
            ]
            if applied:
                await self._wake(executor, run)
            await executor.advance(chat)
            if applied:
                return any(applied)
        decided = await executor.db.read(requests.OF_RUN, run=self.run_id)
        return any(row.decision and row.decision.get("order") == self.id for row in decided)

    async def _wake(self, executor: Executor, run: LoadedRun) -> None:
        if (frontend := self.frontend) and (frontend.state or frontend.context):  # the page has moved on meanwhile
            run.frontend.state, run.frontend.context = frontend.state or run.frontend.state, frontend.context
            run.save_frontend()
        run.superseded = False
        run.set_status("running")
        await executor.start(run)
        run.requests.wake()
        run.review_status()

    def _apply(self, run: LoadedRun, request: Request, decision: Decision, remember: Remember | None) -> bool:
        now = time.time()
        if request.expires_at and request.expires_at <= now:
            run.requests.resolve(request, Decision("expired"))
            return False
        run.requests.resolve(request, Decision(**plain(replace(decision, order=self.id))))
        if remember:
            told = {
                "owner": self.owner,
                "tool": request.question.tool,
                "expires_at": remember.seconds and now + remember.seconds,
            }
            grant = told | {"id": new_id(), "created_at": now, "fingerprint": request.question.fingerprint}
            if remember.scope == "chat":
                grant |= {"chat_key": run.chat.key, "chat_id": run.chat.id}
            told |= {"grant_id": grant["id"], "request_id": request.id, "scope": remember.scope}
            run.log.stage(
                Write(requests.ADD_GRANT, grant), run.host.team.audit.entry("grant_added", decision.by or "", **told)
            )
        return True


@dataclass(kw_only=True)
class Cancel(_Order):
    run_id: str
    kind: Literal["cancel"] = "cancel"

    async def carry_out(self, executor: Executor, chat: Chat) -> None:
        if self.run_id in chat.runs:
            await executor.cancel(chat, self.run_id)
            await executor.advance(chat)


@dataclass(kw_only=True)
class Rename(_Order):
    title: str
    kind: Literal["rename"] = "rename"

    async def carry_out(self, executor: Executor, chat: Chat) -> None:
        if chat.stored:
            await executor.db.write(*chat.fence, Write(chats.CHANGE, {"chat": chat.key, "title": self.title}))
            chat.title = self.title
            executor.changes.announce(self.owner, "chats")


@dataclass(kw_only=True)
class Discard(_Order):
    idle_since: float | None
    kind: Literal["discard"] = "discard"

    async def carry_out(self, executor: Executor, chat: Chat) -> None:
        if not chat.stored or (self.idle_since and (chat.runs or chat.updated_at >= self.idle_since)):
            return
        for run_id in list(chat.runs):
            await executor.cancel(chat, run_id)
        await executor.library.knowledge.memories.forget_chat(self.owner, chat.id)
        removal = Write(chats.DELETE, {"chat": chat.key})
        await executor.library.documents.delete_collection(self.owner, CHAT + chat.id, *chat.fence, removal)
        chat.clear()
        executor.changes.announce(self.owner, "chats")


Order = Admit | Decide | Cancel | Rename | Discard
