"""The chat that is on the screen, and the commands that change it. A command's docstring is its help."""

import re
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING
from urllib.parse import quote

from app.cli.gateway import Gateway
from app.cli.terminal.files import attachment, mentioned
from app.cli.terminal.keyboard import Keyboard
from app.cli.terminal.review import Review
from app.cli.terminal.turn import follow
from app.cli.terminal.watch import Watch
from app.core.encoding import Json, new_id, well_formed
from app.core.errors import Invalid, NotFound, nearest

if TYPE_CHECKING:
    from app.cli.terminal.transcript import Transcript

COMMAND = re.compile(r"(/[a-z]+)(?:\s+(.*))?", re.DOTALL)  # so a message may begin with a path
SHOWN_MESSAGES = 30
FRONT_AGENT = "assistant"  # the catalog takes too long to import
KEYS = {
    "@path": "Attach a file. Tab completes its name",
    "Alt-Enter": "Begin a new line",
    "Up, Ctrl-R": "Recall an earlier message",
    "Ctrl-C": "Cancel the run",
    "Ctrl-D": "Leave. A run goes on without you",
}


class Conversation:
    def __init__(self, gateway: Gateway, keyboard: Keyboard) -> None:
        self._gateway, self._screen, self._review = gateway, keyboard.screen, Review(gateway, keyboard)
        self.chat_id, self.agent_name, self.begun = new_id(), "", False
        self._is_chosen = False
        self.watch: Watch | None = None
        self._agents: dict[str, str] = {}
        self._listed: list[Json] = []
        commands = (self.help, self.new, self.chats, self.resume, self.title, self.agent, self.approvals, self.quit)
        self._commands: dict[str, Callable[[str], Awaitable[None]]] = {f"/{one.__name__}": one for one in commands}

    def offers(self, command: str) -> dict[str, str]:
        return {
            "": {name: one.__doc__ or "" for name, one in self._commands.items()},
            "/agent": self._agents,
            "/resume": {str(number): chat["title"] for number, chat in enumerate(self._listed, 1)},
        }.get(command, {})

    async def take(self, typed: str) -> None:
        if not (command := COMMAND.fullmatch(text := well_formed(typed).strip())):
            await self._say(text)
        elif command[1] in self._commands:
            await self._commands[command[1]](command[2] or "")
        else:
            raise Invalid(f"There is no {command[1]}. {nearest(command[1], self._commands)}")

    async def _say(self, text: str) -> None:
        files = [attachment(path, self._gateway.settings.max_request_bytes) for path in mentioned(text)]
        for file in files:
            self._screen.line(("Attached", "dim"), (file["name"], "dim"))
        message = {"query": text, "chat_id": self.chat_id, "agent": self.agent_name or None, "files": files}
        await self._follow(Watch(self._gateway, message))

    async def _follow(self, watch: Watch) -> None:
        self._screen.space()
        self.watch = watch
        try:
            await follow(watch, self._transcript(), lambda request: self._review.one(request["request_id"]))
        finally:
            self.begun |= bool(watch.run_id)

    def _transcript(self) -> "Transcript":
        from app.cli.terminal.transcript import Transcript  # Markdown takes too long to import before the first prompt

        return Transcript(self._screen)

    async def help(self, _: str) -> None:
        """Show the commands and the keys"""
        self._screen.table((self.offers("") | KEYS).items())

    async def new(self, _: str) -> None:
        """Start a new chat"""
        self.chat_id, self.begun = new_id(), False
        self._screen.note("This is a new chat.")

    async def chats(self, words: str) -> None:
        """List the latest chats, or search them: /chats WORDS"""
        await self._list(words)
        self._screen.table(
            (str(number), time.strftime("%b %d %H:%M", time.localtime(chat["updated_at"])), chat["title"])
            for number, chat in enumerate(self._listed, 1)
        )
        self._screen.note("/resume NUMBER opens one." if self._listed else "No chat was found.")

    async def _list(self, words: str = "") -> None:
        params = {"limit": 20} | ({"q": words} if words else {})
        self._listed = (await self._gateway.request("GET", "chats", params=params))["items"]

    async def resume(self, which: str) -> None:
        """Go on with the latest chat, or another: /resume NUMBER or ID"""
        if not which:
            await self._list()
            if not self._listed:
                raise NotFound("There is no chat to go on with.")
        numbered = {str(number): chat["id"] for number, chat in enumerate(self._listed, 1)}
        await self.open(numbered.get(which or "1", which))

    async def open(self, chat_id: str) -> None:
        # The runs come first: one that ends between the two requests is then replayed, and not missed.
        runs = (await self._gateway.request("GET", "runs", params={"chat_id": chat_id}))["items"]
        chat = await self._gateway.request("GET", f"chats/{quote(chat_id, safe='')}")
        live = [run["id"] for run in reversed(runs) if run["status"] in ("queued", "running", "waiting")]
        messages = [one for one in chat["messages"] if one["role"] == "user" or one["run_id"] not in live]
        self.chat_id, self.begun = chat_id, True
        if runs and not self._is_chosen:
            await self._go_on_with(runs[0]["agent"])
        earlier = len(messages[:-SHOWN_MESSAGES])
        self._screen.line(
            (chat["title"], "bold"), (f"({earlier} earlier messages are not shown)" * bool(earlier), "dim")
        )
        self._transcript().replay(messages[earlier:])
        for run_id in live:
            await self._follow(Watch(self._gateway, run_id=run_id))

    async def _go_on_with(self, agent: str) -> None:
        """The agent that last answered in a chat, if it can still be named."""
        if agent != FRONT_AGENT:
            await self.learn_agents()
        self.agent_name = agent if agent != FRONT_AGENT and agent in self._agents else ""

    async def title(self, title: str) -> None:
        """Rename this chat: /title WORDS"""
        if not (title and self.begun):
            raise Invalid("Send a message first, and then give the title: /title WORDS")
        await self._gateway.request("PATCH", f"chats/{quote(self.chat_id, safe='')}", json={"title": title})
        self._screen.note("Renamed.")

    async def agent(self, name: str) -> None:
        """List the agents, or talk to one: /agent NAME"""
        await self.learn_agents()
        if not name:
            self._screen.table(self._agents.items())
        elif name in self._agents:
            self.agent_name, self._is_chosen = name, True
        else:
            raise NotFound(f"No agent '{name}'. {nearest(name, self._agents)}")

    async def learn_agents(self) -> None:
        self._agents = {one["name"]: one["description"] for one in await self._gateway.items("api/agents")}

    async def approvals(self, _: str) -> None:
        """Decide the open requests of every chat"""
        await self._review.all()

    async def quit(self, _: str) -> None:
        """Leave"""
        raise EOFError
