"""narthex approvals"""

import json
import sys
from functools import partial
from typing import Any

from app.cli.gateway import Gateway
from app.cli.terminal.card import OUTCOMES, show_request
from app.cli.terminal.connection import Exit, complain, connected
from app.cli.terminal.patience import when_allowed
from app.cli.terminal.screen import Screen
from app.cli.text import parse_object
from app.core.encoding import well_formed
from app.core.errors import Conflict, Invalid, NotFound


def run(action: str, request_id: str | None, as_json: bool, **options: str | None) -> int:
    async def work(gateway: Gateway) -> Exit:
        id = well_formed(request_id or "")
        for name, value in options.items():
            if value is not None and action != (fits := "deny" if name == "reason" else "approve"):
                raise Invalid(f"--{name} goes with `narthex approvals {fits} ID`.")
        if action == "list":
            await _list(gateway, id, as_json)
        elif action == "review":
            return await _review(gateway, id)
        else:
            await _decide(gateway, action, id, as_json, options)
        return Exit.COMPLETED

    return connected(work)


async def _list(gateway: Gateway, request_id: str, as_json: bool) -> None:
    listed = await when_allowed(partial(gateway.items, "api/approvals"))
    requests = [one for one in listed if request_id in ("", one["request_id"])]
    if request_id and not requests:
        raise NotFound("No open request has this id. `narthex approvals` lists them.")
    if as_json:
        sys.stdout.writelines(f"{json.dumps(request)}\n" for request in requests)
        return
    screen = Screen()
    for request in requests:
        show_request(screen, request)
    if not requests:
        complain("Nothing is waiting.")
    elif screen.console.is_terminal:
        screen.space()
        screen.note("To decide: narthex approvals review, or approve ID, or deny ID")


async def _review(gateway: Gateway, request_id: str) -> Exit:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Invalid("review needs a terminal. In a script, use `narthex approvals approve ID` or `deny ID`.")
    # The other actions need not import what a prompt takes.
    from app.cli.terminal.keyboard import Interrupted, Keyboard
    from app.cli.terminal.review import Review

    review = Review(gateway, keyboard := Keyboard(Screen()))
    try:
        if not request_id:
            await keyboard.during(review.all())
        elif not await keyboard.during(review.one(request_id)):
            raise Conflict("This request is no longer open.")
    except Interrupted:
        return Exit.INTERRUPTED
    except EOFError:
        return Exit.WAITING
    return Exit.COMPLETED


async def _decide(
    gateway: Gateway, decision: str, request_id: str, as_json: bool, options: dict[str, str | None]
) -> None:
    if not request_id:
        raise Invalid(f"Say which: narthex approvals {decision} ID. `narthex approvals` lists them.")
    verdict = {
        "request_id": request_id,
        "decision": decision,
        "feedback": options["reason"] and well_formed(options["reason"]),
        "arguments": _json("arguments", options["arguments"]),
        "content": _json("content", options["content"]),
        "remember": options["remember"] and {"scope": options["remember"]},
    }
    answer = await when_allowed(partial(gateway.request, "POST", "api/approve", json=verdict))
    print(json.dumps(answer) if as_json else f"{OUTCOMES[decision]}.")


def _json(option: str, text: str | None) -> Any:
    try:
        return None if text is None else parse_object(text)
    except ValueError as error:
        raise Invalid(f"--{option}: {error}") from None
