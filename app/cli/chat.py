"""narthex chat"""

import asyncio
import shlex
import sys
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

from app.cli.gateway import Gateway
from app.cli.terminal.connection import Exit, complain, connected
from app.cli.terminal.conversation import Conversation
from app.cli.terminal.editor import editor
from app.cli.terminal.keyboard import Interrupted, Keyboard
from app.cli.terminal.patience import when_allowed
from app.cli.terminal.screen import Screen
from app.cli.text import one_line
from app.core.errors import NarthexError, NotFound


def run(agent: str | None, chat_id: str | None, latest: bool) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        complain("chat needs a terminal. In a script or a pipe, use `narthex run`.")
        return int(Exit.USAGE)
    return connected(partial(_chat, agent, chat_id, latest), mind_model=True)


async def _chat(agent: str | None, chat_id: str | None, latest: bool, gateway: Gateway) -> Exit:
    # So that a token that can't chat is refused at once.
    await when_allowed(partial(gateway.request, "GET", "chats", params={"limit": 1}))
    keyboard = Keyboard(screen := Screen())
    conversation = Conversation(gateway, keyboard)
    if agent:
        await conversation.agent(agent)
    screen.line(("Narthex", "bold"), (f"at {gateway.settings.url} · /help lists the commands · Ctrl-D leaves", "dim"))
    session, attend = editor(keyboard, conversation.offers), partial(_attend, keyboard, conversation)
    completions = asyncio.create_task(_learn_agents(conversation))
    with suppress(EOFError):
        if chat_id or latest:
            await attend(_open(conversation, chat_id) if chat_id else conversation.resume(""))
        while True:
            screen.space()
            session.message = [("bold ansicyan", f"{one_line(conversation.agent_name)}> ")]
            with suppress(Interrupted):  # at the prompt, it only clears the line
                if (typed := await keyboard.read(session)).strip():
                    await attend(conversation.take(typed))
    completions.cancel()
    if conversation.begun:
        screen.note(f"To come back: narthex chat --chat {shlex.quote(conversation.chat_id)}")
    return Exit.COMPLETED


async def _attend(keyboard: Keyboard, conversation: Conversation, work: Awaitable[None]) -> None:
    conversation.watch = None
    try:
        await keyboard.during(work)
    except Interrupted:
        if conversation.watch:
            with suppress(Interrupted):
                keyboard.screen.note(await keyboard.during(conversation.watch.cancel()))
    except NarthexError as error:
        keyboard.screen.note(str(error), "red")


async def _open(conversation: Conversation, chat_id: str) -> None:
    conversation.chat_id = chat_id
    with suppress(NotFound):  # the first message will start it
        await conversation.open(chat_id)


async def _learn_agents(conversation: Conversation) -> None:
    """In the background, since the list waits for servers that are still connecting."""
    with suppress(NarthexError):  # /agent will say what is wrong
        await conversation.learn_agents()
