"""One editor's connection. A session is a chat, and a mode is an agent.

A session's `cwd` and `mcpServers` are passed over: commands to start come only from the operator's files.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from acp import PROTOCOL_VERSION, Client, RequestError
from acp import schema as acp

from app.api.common import Identified, client_id, cursor_at, read_cursor
from app.catalog.specs import FRONT_AGENT
from app.core.encoding import new_id
from app.core.errors import Conflict, Forbidden, Invalid, NarthexError, NotFound, Overloaded, error_for
from app.protocols.acp.content import message_from, replayed, said
from app.protocols.acp.turn import Turn
from app.runtime.admission import RunRequest, Ticket

PAGE = 100
INTERNAL_ERROR = -32603
CODES: dict[type[NarthexError], int] = {Invalid: -32602, NotFound: -32002, Overloaded: -32004}
CAPABILITIES = acp.AgentCapabilities.model_validate(
    {
        "loadSession": True,
        "promptCapabilities": {"image": True, "audio": True, "embeddedContext": True},
        "sessionCapabilities": {"list": {}, "delete": {}},
    }
)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except NarthexError as error:
        raise RequestError(CODES.get(type(error), INTERNAL_ERROR), str(error), {"code": error.code}) from None


class Agent:
    def __init__(self, caller: Identified, base_url: str, editor: Client) -> None:
        self._caller, self._base_url, self._editor = caller, base_url, editor
        self._runtime, self._owner = caller.runtime, caller.owner
        self._forms = False
        self._modes: dict[str, str] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # so a cancel can't overtake its prompt
        self._prompted: set[str] = set()
        self._rejoined: dict[str, asyncio.Task[None]] = {}

    def hang_up(self) -> None:
        for task in self._rejoined.values():
            task.cancel()

    async def initialize(
        self, client_capabilities: acp.ClientCapabilities | None = None, **_: Any
    ) -> acp.InitializeResponse:
        elicitation = client_capabilities and client_capabilities.elicitation
        self._forms = bool(elicitation and elicitation.form)
        about = acp.Implementation(name="narthex", title="Narthex", version=version("narthex"))
        return acp.InitializeResponse(
            protocol_version=PROTOCOL_VERSION, agent_capabilities=CAPABILITIES, agent_info=about, auth_methods=[]
        )

    async def new_session(self, **_: Any) -> acp.NewSessionResponse:
        """The chat is stored with its first message."""
        self._modes[id := new_id()] = FRONT_AGENT
        return acp.NewSessionResponse(session_id=id, modes=self._mode_state(FRONT_AGENT))

    async def load_session(self, session_id: str, **_: Any) -> acp.LoadSessionResponse:
        """Replay the chat, and go on showing the runs that are live in it."""
        with _refusing():
            mode, shown, live = await self._mode(session_id), [], []
            with suppress(NotFound):  # a new session that has no message yet
                async with self._runtime.chat(self._owner, session_id) as chat:
                    shown, live = chat.shown, [id for id in chat.runs if id not in self._prompted]
        for message in shown:
            for update in replayed(message):
                await self._editor.session_update(session_id, update)
        if earlier := self._rejoined.pop(session_id, None):
            earlier.cancel()
        if live:
            held = {message.id for message in shown}
            self._rejoined[session_id] = asyncio.create_task(self._rejoin(session_id, live, held))
        return acp.LoadSessionResponse(modes=self._mode_state(mode))

    async def _rejoin(self, session_id: str, run_ids: Sequence[str], held: set[str]) -> None:
        with suppress(ConnectionError, NarthexError):
            for run_id in run_ids:
                turn = Turn(self._caller, self._editor, Ticket(run_id, session_id), self._base_url, self._forms, held)
                if problem := (await turn.play()).error:  # no prompt is waiting to be told
                    await self._editor.session_update(session_id, said(new_id(), f"\n\n{problem.detail}"))

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> acp.ListSessionsResponse:
        """A chat belongs to no folder, so each is listed in the one that was asked for."""
        with _refusing():
            rows = await self._runtime.chats(self._owner, read_cursor(cursor), PAGE + 1)
        sessions = [
            acp.SessionInfo(
                session_id=row.id,
                cwd=cwd or "/",
                title=row.title,
                updated_at=datetime.fromtimestamp(row.updated_at, UTC).isoformat(),
            )
            for row in rows[:PAGE]
        ]
        more = cursor_at(rows[PAGE - 1].updated_at, rows[PAGE - 1].key) if rows[PAGE:] else None
        return acp.ListSessionsResponse(sessions=sessions, next_cursor=more)

    async def delete_session(self, session_id: str, **_: Any) -> acp.DeleteSessionResponse:
        with _refusing():
            if self._caller.identity.role == "agent":
                raise Forbidden("An agent's key can't delete a chat.")
            await self._runtime.discard(self._owner, client_id("sessionId", session_id))
        self._modes.pop(session_id, None)
        return acp.DeleteSessionResponse()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> acp.SetSessionModeResponse:
        with _refusing():
            await self._mode(session_id)
            self._modes[session_id] = self._caller.catalog.known(mode_id)
        return acp.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> acp.PromptResponse:
        with _refusing():
            async with self._locks[session_id]:
                agent, messages = await self._mode(session_id), [message_from(prompt)]
                request = RunRequest(by=self._caller.identity, chat_id=session_id, agent=agent, messages=messages)
                ticket = await self._runtime.submit(request)
            self._prompted.add(ticket.run_id)
            try:
                ending = await Turn(self._caller, self._editor, ticket, self._base_url, self._forms).play()
            except ConnectionError:
                raise RequestError.request_cancelled() from None
            finally:
                self._prompted.remove(ticket.run_id)
            if ending.error:
                raise error_for(ending.error.code, ending.error.detail)
        return acp.PromptResponse(stop_reason="cancelled" if ending.status == "cancelled" else "end_turn")

    async def cancel(self, session_id: str, **_: Any) -> None:
        with suppress(NotFound, Invalid):
            async with self._locks[session_id], self._runtime.chat(self._owner, client_id("", session_id)) as chat:
                live = list(chat.runs)
            for run_id in reversed(live):
                with suppress(Conflict):
                    await self._runtime.cancel(self._owner, run_id)

    async def _mode(self, session_id: str) -> str:
        """The one that was chosen on this connection, or else the agent that last ran in the chat."""
        if session_id not in self._modes:
            if not (runs := await self._runtime.runs(self._owner, client_id("sessionId", session_id), "~", 1)):
                raise NotFound(f"No session '{session_id}'. Start one with session/new.")
            catalog = self._caller.catalog
            routed = any(route.to == runs[0].agent for route in catalog.config.orchestrator.routes)
            known = runs[0].agent in catalog.listed and not routed
            self._modes[session_id] = runs[0].agent if known else FRONT_AGENT
        return self._modes[session_id]

    def _mode_state(self, current: str) -> acp.SessionModeState:
        listed = self._caller.catalog.listed
        modes = [acp.SessionMode(id=name, name=name, description=about or None) for name, about in listed.items()]
        return acp.SessionModeState(current_mode_id=current, available_modes=modes)
