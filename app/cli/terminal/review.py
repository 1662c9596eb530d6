"""Asks a person about a request, until it is decided here or elsewhere."""

import asyncio
from functools import partial
from urllib.parse import quote

from prompt_toolkit.application import run_in_terminal

from app.cli.gateway import Gateway
from app.cli.terminal.card import OUTCOMES, show_request
from app.cli.terminal.form import fill
from app.cli.terminal.keyboard import Keyboard, first_of
from app.cli.terminal.patience import Patience, when_allowed
from app.cli.text import exactly, parse_object
from app.core.encoding import Json, well_formed
from app.core.errors import Conflict, Forbidden, Invalid, NotFound

POLL_SECONDS = 1
SCOPES = {"chat": "chat", "always": "owner"}
LABELS = {"chat": "always in this [c]hat"}


class Review:
    def __init__(self, gateway: Gateway, keyboard: Keyboard) -> None:
        self._gateway, self._keyboard, self._screen = gateway, keyboard, keyboard.screen
        self._sending = False  # so that our own decision is not taken for another's

    async def all(self) -> None:
        if not (requests := await when_allowed(partial(self._gateway.items, "api/approvals"))):
            self._screen.note("Nothing is waiting.")
        for request in requests:
            await self.one(request["request_id"])

    async def one(self, request_id: str) -> bool:
        """Says whether it was still open."""
        if (request := await self._fetch(request_id)).get("decision"):
            return False
        show_request(self._screen, request)
        self._screen.note(await first_of(self._settle(request), self._decided_elsewhere(request_id)))
        self._screen.space()
        return True

    def _trouble(self, text: str) -> None:
        run_in_terminal(partial(self._screen.trouble, text))  # above a prompt, if there is one

    async def _fetch(self, request_id: str) -> Json:
        get = partial(self._gateway.request, "GET", f"api/approvals/{quote(request_id, safe='')}")
        request: Json = await Patience(self._trouble).until_answered(get)
        return request

    async def _decided_elsewhere(self, request_id: str) -> str:
        """By asking, since a person who may decide a request may not be allowed to watch its run."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                decision = (await self._fetch(request_id)).get("decision")
            except NotFound:  # its chat was deleted
                decision = "withdrawn"
            if decision and not self._sending:
                return f"{OUTCOMES.get(decision, 'Decided')}{' elsewhere' * (decision in ('approve', 'deny'))}."

    async def _settle(self, request: Json) -> str:
        verdict: Json = {}
        while verdict := await self._verdict(request, verdict):
            body = {"request_id": request["request_id"], **verdict}
            self._sending = True
            try:
                post = partial(self._gateway.request, "POST", "api/approve", json=body)
                await Patience(self._trouble).until_answered(post)
                return f"{OUTCOMES[verdict['decision']]}{', and remembered' * ('remember' in verdict)}."
            except Invalid as error:
                self._screen.note(str(error), "red")
            except (Conflict, Forbidden, NotFound) as error:
                return str(error)
            finally:
                self._sending = False
        return "Left open."

    async def _verdict(self, request: Json, refused: Json) -> Json:
        """Empty, to leave it open. What the gateway has refused is offered again, to be mended."""
        ask, asks = self._keyboard.ask, request["kind"] == "input"
        editable = not asks and request["can_edit"]
        words = ["yes", "no", *["edit"] * editable, *(SCOPES if request.get("can_remember") else ()), "skip"]
        if not request.get("can_decide", True):
            words = ["no", "skip"]
        edited = {"arguments": refused["arguments"]} if "arguments" in refused else {}
        menu = "  ".join(LABELS.get(word, f"[{word[0]}]{word[1:]}") for word in words)
        while True:
            match await ask(f"{'Answer' if asks else 'Run'} it? {menu}:", partial(_word, words)):
                case "skip":
                    return {}
                case "no":
                    reason = await ask("Reason, for the model (optional):", well_formed)
                    return {"decision": "deny", "feedback": reason.strip() or None}
                case "edit":
                    edited = {
                        "arguments": await ask("Arguments:", parse_object, exactly((request | edited)["arguments"]))
                    }
                    show_request(self._screen, request | edited)
                case "yes" if asks:
                    content = await fill(self._keyboard, request.get("schema") or {}, refused.get("content", {}))
                    return {"decision": "approve", "content": content}
                case "yes":
                    return {"decision": "approve", **edited}
                case word:
                    return {"decision": "approve", "remember": {"scope": SCOPES[word]}, **edited}


def _word(words: list[str], typed: str) -> str:
    """Enter alone decides nothing."""
    for word in words:
        if typed.strip().lower() in (word, word[0]):
            return word
    raise ValueError(f"Type one of {', '.join(word[0] for word in words)}, and then Enter.")
