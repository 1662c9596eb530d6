"""Guards a person's message: by patterns before it is stored, and by steps and people before a model sees it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import BinaryContent

from app.core.encoding import Json
from app.core.errors import Blocked
from app.core.messages import AS_SENT, FLAGGED, WITHHELD, Message, last_asked
from app.core.questions import Question
from app.core.run import Run
from app.core.verdicts import ALLOWED, Finding
from app.guardrails.checks import check, refusal, warning_for
from app.guardrails.cleaning import cleaned
from app.guardrails.guardrails import Guardrails
from app.knowledge.reading.kinds import TEXT

GUARDRAIL = "(guardrail)"


def let_in(guardrails: Guardrails, message: Message, *, last: bool) -> Message:
    """An earlier message that is blocked is only withheld, or a client that resends its history could never go on."""
    sieve, finding, content = guardrails.sieves["input"], ALLOWED, list[Any]()
    for item in message.content:
        if isinstance(item, str):
            finding = finding.then(found := sieve.check(text := cleaned(item)))
            item = found.of(text)
        elif isinstance(item, BinaryContent) and TEXT.search(item.media_type):
            finding = finding.then(found := sieve.check(item.data.decode()))
            item = (
                item
                if found.text is None
                else BinaryContent(found.text.encode(), media_type=item.media_type, identifier=item.identifier)
            )
        content.append(item)
    if last and finding.action == "block":
        raise refusal("input", finding)
    notes: Json = {FLAGGED: warning.detail} if last and (warning := warning_for("input", finding)) else {}
    if message.role == "user" and (finding.action in ("ask", "block") or guardrails.steps["input"]):
        notes |= {WITHHELD: {"action": finding.action, "reason": finding.reason}}
    return _with(message, content, message.notes | notes) if notes or content != message.content else message


def _with(message: Message, content: list[Any], notes: Json) -> Message:
    prompt = content[0] if len(content) == 1 and isinstance(content[0], str) else content
    body = (Message.user(prompt) if message.role == "user" else Message.assistant("".join(content))).body
    return replace(message, body=replace(body, metadata={AS_SENT: message.fingerprint} | notes))


async def clear(run: Run, rewrite: Callable[[Message], None]) -> None:
    """Release the run's withheld messages. One that isn't released stays in the chat, and no model is shown it."""
    asked = last_asked(run.chat)
    for message in [m for m in run.chat if m.withheld and (m is asked or m.run_id == run.id)]:
        finding = Finding(**message.notes[WITHHELD])
        if finding.action != "block":
            finding = finding.then(await check(run, "input", message.text))
        if message is asked:
            await _insist(run, message, finding)
        elif finding.action in ("ask", "block"):
            continue
        content = message.content if finding.text is None else [finding.text, *message.files]
        rewrite(_with(message, content, {key: note for key, note in message.notes.items() if key != WITHHELD}))


async def _insist(run: Run, message: Message, finding: Finding) -> None:
    if finding.action == "block":
        raise refusal("input", finding)
    if finding.action == "ask":
        shown = {"message": finding.of(message.text)}
        question = Question(
            kind="tool",
            tool=GUARDRAIL,
            arguments=shown,
            message=f"Send this message to the agent? A guardrail flagged it: {finding.reason}",
            schema={"type": "object", "const": shown},  # an edit would pass unchecked
            needs_another=run.guardrails.spec.approver == "other",
        )
        if not (await run.ask(f"guard.{message.key}", question)).approved:
            raise Blocked(f"The message was not approved. A guardrail had flagged it: {finding.reason}")
