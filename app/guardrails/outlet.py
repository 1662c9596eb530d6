"""The one point that all of a run's text passes before it is sent or stored."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart

from app.core import events
from app.core.encoding import dumps, well_formed
from app.core.events import Event, TextDelta, ThinkingDelta
from app.core.messages import THOUGHT, Message
from app.core.outputs import text_of
from app.core.run import Run
from app.core.verdicts import Finding
from app.guardrails.checks import check, refusal, warning_for
from app.guardrails.guardrails import Guardrails
from app.guardrails.sieve import texts_in
from app.guardrails.tail import Tail

ANSWERING = "final_result"
"""Begins the name of the tool with which a model gives a structured answer."""


class Outlet:
    def __init__(self, guardrails: Guardrails, send: Callable[[str, Event], None]) -> None:
        self._sieve, self._hold, self._send = guardrails.sieves["output"], guardrails.hold, send
        self.holds_all = bool(guardrails.steps["output"])
        self._tails: dict[str, tuple[TextDelta | ThinkingDelta, Tail]] = {}
        self._passed: set[str] = set()

    def emit(self, step: str, event: Event) -> None:
        if not (self.holds_all or self._sieve.acts):
            return self._send(step, event)
        match event:
            case TextDelta() | ThinkingDelta():
                return None if self.holds_all else self._feed(step, event)
            case events.ToolCallDelta():  # the call follows whole, once it has been checked
                return None
            case events.StepFinished(status="completed"):
                self._flush(step)
            case events.StepFinished() | events.MessageDropped():
                self.discard(step)
        return self._send(step, event)

    def discard(self, step: str) -> None:
        """The text broke off, so its tail may be half of a secret."""
        self._tails.pop(step, None)

    def _feed(self, step: str, delta: TextDelta | ThinkingDelta) -> None:
        if step in self._tails and self._tails[step][0] != replace(delta, text=""):
            self._flush(step)
        if step not in self._tails:
            self._tails[step] = replace(delta, text=""), Tail(self._sieve, self._hold)
        kind, tail = self._tails[step]
        self._let_go(step, kind, tail, tail.feed(well_formed(delta.text)))

    def _flush(self, step: str) -> None:
        if held := self._tails.pop(step, None):
            self._let_go(step, *held, held[1].flush())

    def _let_go(self, step: str, kind: TextDelta | ThinkingDelta, tail: Tail, text: str) -> None:
        if tail.finding.action == "block":
            raise refusal("output", tail.finding)
        if text:
            self._send(step, replace(kind, text=text))

    def _checked(self, step: str, text: str) -> str:
        if (finding := self._sieve.check(text)).action == "block":
            raise refusal("output", finding)
        if warning := warning_for("output", finding):
            self._send(step, warning)
        return finding.of(text)

    def censor(self, step: str, message: Message) -> Message:
        """The message as it may be stored. Its stream ends here."""
        if not (isinstance(response := message.body, ModelResponse) and (self._sieve.patterns or self.holds_all)):
            return message
        for call in response.tool_calls:
            self._checked(step, "\n".join(texts_in(call.args_as_dict())))
        text, thinking = self._checked(step, message.text), self._checked(step, message.thinking)
        self._flush(step)
        if (shown := "" if self.holds_all else thinking) != message.thinking:
            response.metadata = message.notes | {THOUGHT: shown}
        response.parts = [self._part(part) for part in response.parts]
        return _saying(message, text)

    def _part(self, part: Any) -> Any:
        """A provider refuses a signed thought that has been changed, so that one is only hidden from clients."""
        if isinstance(part, ThinkingPart) and not part.signature:
            return replace(part, content=self._sieve.redacted(part.content))
        if isinstance(part, ToolCallPart) and part.tool_name.startswith(ANSWERING) and self._sieve.acts:
            return replace(part, args=self._sieve.redacted(part.args_as_dict()))
        return part

    async def release(self, run: Run, message: Message) -> Message:
        """Put a whole message of the run's first step to the steps that guard it, and then send it."""
        if not self.holds_all or "/" in run.path:
            return message
        for call in message.calls.values():
            if call.tool_name.startswith(ANSWERING):
                await self._approved(run, dumps(call.args_as_dict()), as_it_is=True)
        if text := message.text and await self._approved(run, message.text):
            self._send(run.path, TextDelta(message.id, text))
        return _saying(message, text)

    async def _approved(self, run: Run, text: str, *, as_it_is: bool = False) -> str:
        finding = await check(run, "output", text := self._checked(run.path, text))
        if finding.action in ("ask", "block") or (as_it_is and finding.of(text) != text):
            raise refusal("output", Finding("block", finding.reason))
        self._passed.update([text, finding.of(text)] if as_it_is else [finding.of(text)])
        return finding.of(text)

    async def conclude(self, run: Run, output: Any) -> Any:
        """The run's output as it may be given."""
        if not (self._sieve.patterns or self.holds_all):
            return output
        self._checked(run.path, "\n".join(texts_in(output)))
        self._flush(run.path)
        output = self._sieve.redacted(output)
        if self.holds_all and text_of(output) not in self._passed:
            approved = await self._approved(run, text_of(output), as_it_is=not isinstance(output, str))
            return approved if isinstance(output, str) else output
        return output


async def heard(run: Run, output: Any) -> Any:
    """Another step's answer, which the client will be shown as the result of the call that asked for it."""
    sieve = run.guardrails.sieves["output"]
    if not (sieve.acts or run.guardrails.steps["output"]):
        return output
    if (finding := await check(run, "output", text_of(output))).action in ("ask", "block"):
        raise refusal("output", finding)
    return finding.of(output) if isinstance(output, str) else sieve.redacted(output)


def _saying(message: Message, text: str) -> Message:
    """The response is changed in place, so that the agent goes on from what was stored."""
    if isinstance(response := message.body, ModelResponse) and text != message.text:
        first = next(position for position, part in enumerate(response.parts) if isinstance(part, TextPart))
        rest = [part for part in response.parts[first:] if not isinstance(part, TextPart)]
        response.parts = [*response.parts[:first], TextPart(text), *rest]
    return replace(message)
