"""The line on which a message is written: its history, its completion and its keys."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from app.cli.terminal.files import START, escaped, unescaped
from app.cli.terminal.keyboard import Keyboard
from app.cli.text import one_line

Offers = Callable[[str], Mapping[str, str]]
"""The words that may follow a command, or the commands themselves for "", each with what it means."""

BEGUN_MENTION = re.compile(START + r"((?:\\.|[^\s\\\"'])*)\Z")


class _Completer(Completer):
    def __init__(self, offers: Offers) -> None:
        self._offers = offers

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        if mention := BEGUN_MENTION.search(text):
            for found in PathCompleter(expanduser=True).get_completions(Document(unescaped(mention[1])), event):
                name = found.display_text
                if name.isprintable() and not (name.startswith(".") and name.rstrip("/") == found.text):
                    yield Completion(escaped(found.text) + "/" * name.endswith("/"), display=name)
        elif text.startswith("/"):
            command, _, begun = text.rpartition(" ")
            for word, meaning in self._offers(command).items():
                if word.startswith(begun) and word.isprintable():
                    yield Completion(word, -len(begun), display_meta=one_line(meaning, 60))


class _History(FileHistory):
    def store_string(self, string: str) -> None:
        with suppress(OSError, UnicodeError):  # a full disk is no reason to lose the message
            super().store_string(string)


def _history() -> History:
    """In the home folder, since the current one may be shared or committed."""
    try:
        path = Path.home() / ".narthex_history"
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        path.chmod(0o600)
    except (OSError, RuntimeError):
        return InMemoryHistory()
    return _History(path)


def editor(keyboard: Keyboard, offers: Offers) -> PromptSession[str]:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keyboard.session(
        history=_history(),
        completer=_Completer(offers),
        key_bindings=keys,
        prompt_continuation="  ",
        reserve_space_for_menu=5,
        enable_open_in_editor=True,
        enable_suspend=True,
    )
