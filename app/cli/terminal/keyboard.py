"""The keys: at a prompt, and while something else is going on."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from prompt_toolkit import PromptSession
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead, get_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output
from prompt_toolkit.validation import ValidationError, Validator

from app.cli.terminal.screen import Screen
from app.cli.text import printable

T = TypeVar("T")


class Interrupted(Exception):
    """Ctrl-C. A KeyboardInterrupt inside a task would stop the event loop."""


async def first_of(*rivals: Awaitable[T]) -> T:
    tasks = [asyncio.ensure_future(rival) for rival in rivals]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Parses(Validator):
    def __init__(self, parse: Callable[[str], object]) -> None:
        self._parse = parse

    def validate(self, document: Any) -> None:
        try:
            self._parse(document.text)
        except ValueError as error:
            raise ValidationError(getattr(error, "pos", len(document.text)), printable(str(error))) from None


class Keyboard:
    """Ctrl-C raises Interrupted, and Ctrl-D raises EOFError."""

    def __init__(self, screen: Screen) -> None:
        self.screen, self._input = screen, create_input()
        self._output = create_output(sys.stderr if screen.console.stderr else sys.stdout)

    def session(self, **options: Any) -> PromptSession[str]:
        return PromptSession(input=self._input, output=self._output, interrupt_exception=Interrupted, **options)

    async def read(self, session: PromptSession[str], default: str = "") -> str:
        try:
            return await session.prompt_async(default=default, handle_sigint=False)
        finally:
            self.screen.typed()

    async def ask(self, label: str, parse: Callable[[str], T], default: str = "") -> T:
        """Until `parse` raises no ValueError."""
        clear_typeahead(self._input)  # what was typed before a question was shown is no answer to it
        message = [("bold", f"{printable(label)} ")]
        session = self.session(message=message, validator=_Parses(parse), validate_while_typing=False)
        return parse(await self.read(session, default))

    async def during(self, work: Awaitable[T]) -> T:
        """Other keys are kept for the next message, so that they neither mar the screen nor answer a request."""
        stopped, kept = asyncio.Future[T](), list[KeyPress]()

        def pressed(keys: list[KeyPress]) -> None:
            for key in [*keys, *[KeyPress(Keys.ControlD)] * self._input.closed]:
                if key.key not in (Keys.ControlC, Keys.ControlD) or stopped.done():
                    kept.append(key)
                else:
                    kept.clear()
                    stopped.set_exception(Interrupted if key.key == Keys.ControlC else EOFError)

        pressed(get_typeahead(self._input))
        try:
            with self._input.raw_mode(), self._input.attach(lambda: pressed(self._input.read_keys())):
                return await first_of(work, stopped)
        finally:
            clear_typeahead(self._input)
            store_typeahead(self._input, kept)
