"""Guards all that a client says: by patterns before it is stored, and by steps and people before a model sees it."""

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
from app.guardrails.cleaning import cleaned, unhidden
from app.guardrails.guardrails import Guardrails
from app.guardrails.sieve import Sieve, texts_in
from app.knowledge.reading.kinds import TEXT

GUARDRAIL = "(guardrail)"


def let_in(guardrails: Guardrails, message: Message, *, last: bool) -> Message:
    """An earlier message that is blocked is only withheld, or a client that resends its history could never go on."""
    finding, content = ALLOWED, []
    for item in message.content:
        found, passed = _item(guardrails.sieves["input"], item)
        finding = finding.then(found)
        content.append(passed)
    if last and finding.action == "block":
        raise refusal("input", finding)
    notes: Json = {FLAGGED: vars(warning)} if last and (warning := warning_for("input", finding)) else {}
    if finding.action in ("ask", "block") or guardrails.steps["input"]:
        notes |= {WITHHELD: {"action": finding.action, "reason": finding.reason}}
    return _with(message, content, message.notes | notes) if notes or content != message.content else message


def _item(sieve: Sieve, item: Any) -> tuple[Finding, Any]:
    if isinstance(item, str):
        return (found := sieve.check(text := cleaned(item))), found.of(text)
    if not isinstance(item, BinaryContent):
        return ALLOWED, item
    (found, name), data = _item(sieve, item.identifier), item.data
    if TEXT.search(item.media_type):
        inside = sieve.check(text := unhidden(data.decode()))
        found, data = found.then(inside), inside.of(text).encode()
    unchanged = (name, data) == (item.identifier, item.data)
    return found, item if unchanged else BinaryContent(data, media_type=item.media_type, identifier=name)


def let_in_value(guardrails: Guardrails, value: Any) -> Any:
    """Anything else of a client's that a model may read. No run can wait on it, so what would ask is refused."""
    if not (sieve := guardrails.sieves["input"]).acts:
        return value
    if (finding := sieve.check("\n".join(texts_in(value, files=False)))).action in ("ask", "block"):
        raise refusal("input", finding)
    return sieve.redacted(value, files=False)


def _with(message: Message, content: list[Any], notes: Json) -> Message:
    prompt = content[0] if len(content) == 1 and isinstance(content[0], str) else content
    body = (Message.user(prompt) if message.role == "user" else Message.assistant("".join(content))).body
    return replace(message, body=replace(body, metadata={AS_SENT: message.fingerprint} | notes))


async def clear(run: Run, rewrite: Callable[[Message], None]) -> None:
    """Release the run's withheld messages. One that isn't released stays in the chat, and no model is shown it."""
    asked, frontend = last_asked(run.chat), run.frontend
    if run.guardrails.steps["input"] and (
        brought := [*frontend.context, *frontend.tools, *filter(None, [frontend.state])]
    ):
        found = await check(run, "input", "\n".join(texts_in(brought, files=False)))
        if found.action in ("ask", "block"):
            raise refusal("input", found)
    for message in [m for m in run.chat if m.withheld and (m is asked or m.run_id == run.id)]:
        finding = await _judged(run, message)
        if message is asked:
            await _insist(run, message, finding)
        elif finding.action in ("ask", "block"):
            continue
        content = message.content if finding.text is None else [finding.text, *message.files]
        rewrite(_with(message, content, {key: note for key, note in message.notes.items() if key != WITHHELD}))


async def _judged(run: Run, message: Message) -> Finding:
    """A step can rewrite what was typed, but only judge an attached text."""
    finding = Finding(**message.notes[WITHHELD])
    attached = [f"{file.identifier}\n{file.data.decode()}" for file in message.files if TEXT.search(file.media_type)]
    for text in (message.text, *attached):
        if finding.action != "block":
            found = await check(run, "input", text)
            finding = finding.then(found if text is message.text else replace(found, text=None))
    return finding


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
