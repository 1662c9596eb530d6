"""One tool call on its way through the gate: approved if it must be, and run at most once."""

import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic_ai import ApprovalRequired, RunContext, ToolDefinition, ToolFailed, ToolReturn
from pydantic_ai.exceptions import ToolFailedError, ToolRetryError
from pydantic_ai.messages import ToolReturnPart
from pydantic_core import to_jsonable_python

from app.agents.builtins import excerpt
from app.core.calls import Call
from app.core.encoding import Json, dumps
from app.core.errors import Fatal, LimitReached, NarthexError, innermost
from app.core.messages import Message, ToolStatus
from app.core.questions import Decision, Question
from app.core.run import Run
from app.tools.rules import rule_for
from app.tools.tool import CallLost, Invocation, Tool

if TYPE_CHECKING:
    from app.agents.gate import Gate

logger = logging.getLogger(__name__)

Handler = Callable[[Json], Awaitable[Any]]

admitted: ContextVar[tuple[Tool, Invocation]] = ContextVar("admitted")
"""The gateway's tool that the gate has let through in this task."""


async def invoke_admitted(arguments: Json) -> Any:
    tool, invocation = admitted.get()
    assert tool.invoke
    invocation.arguments = arguments
    return await tool.invoke(invocation)


class Passage:
    """One call's way through the gate. With no `ctx`, no agent made it."""

    def __init__(
        self,
        gate: "Gate",
        ctx: RunContext[Any] | None,
        call: Call,
        run: Run,
        definition: ToolDefinition,
        args: Json,
        handler: Handler,
    ) -> None:
        self._gate, self._ctx, self._call, self._run = gate, ctx, call, run
        self._definition, self._args, self._handler = definition, args, handler
        self._invocation = Invocation(call, run, call.arguments, False, gate.longest_result, gate.relay)
        self._edited = self._approved = False
        self._look_up()

    def _look_up(self) -> None:
        self._tool = self._gate.tool_for(self._definition)
        self._rule = rule_for(self._tool, self._gate.rules())
        self._invocation.repeatable = self._rule.repeatable

    async def through(self) -> Message:
        call, run = self._call, self._run
        if run.effects.unsettled(call.path):
            return call.lose("the gateway stopped while the call was running")
        if run.count(call.signature) >= run.limits.repeated_calls:
            raise LimitReached(f"The model keeps making the same call to {call.tool}. See limits.repeated_calls.")
        if await self._must_ask() and (refusal := await self._ask()):
            return refusal
        return await self._execute(tries=2 if self._rule.repeatable else 1)

    async def _must_ask(self) -> bool:
        run, call = self._run, self._call
        if run.asked("approval"):
            return True
        if self._rule.rule == "deny":
            return False
        if not self._rule.repeatable and run.effects.in_doubt(call.tool, call.arguments):
            return True
        return self._rule.rule == "ask" and not await run.effects.granted(call.tool, self._tool.fingerprint)

    async def _ask(self) -> Message | None:
        """Wait for the decision, and give the call's result if it is not to run."""
        call = self._call
        doubt = " An earlier try may already have taken effect." * self._run.effects.in_doubt(call.tool, call.arguments)
        question = self._run.asked("approval") or Question(
            kind="tool",
            tool=call.tool,
            arguments=call.arguments,
            tool_call_id=call.id,
            message=f"Run {call.tool}?{doubt}",
            schema=self._definition.parameters_json_schema,
            fingerprint=self._tool.fingerprint,
        )
        decision = await self._run.ask("approval", question)
        if not decision.approved:
            return call.finish("denied", _refusal(decision))
        self._look_up()
        if self._tool.fingerprint != question.fingerprint:
            return call.finish("failed", "The tool changed while its approval was pending, so it was not run.")
        self._approved = True
        if self._ctx:
            self._ctx.tool_call_approved = True
        return None if decision.arguments in (None, call.arguments) else await self._edit(decision.arguments or {})

    async def _edit(self, arguments: Json) -> Message | None:
        self._args, self._invocation.arguments, self._edited = arguments, arguments, True
        if not (self._ctx and self._ctx.tool_manager):
            return None
        edited = replace(self._call.part, args=arguments)
        checked = await self._ctx.tool_manager.validate_tool_call(edited, approved=True)
        if checked.validated_args is None or not checked.args_valid:
            problem = f"The user's edit of the arguments is not valid: {checked.validation_error}"
            return self._call.finish("failed", problem)
        self._args = checked.validated_args
        return None

    async def _execute(self, tries: int) -> Message:
        if self._rule.rule == "deny":
            return self._call.finish("denied", "The operator's rules forbid this tool. It was not run.")
        try:
            return self._finish("success", await self._invoke())
        except CallLost as lost:
            if tries > 1:
                return await self._execute(tries - 1)
            reason = self._gate.redact(str(lost))
            return self._finish("failed", f"No result: {reason}.") if self._rule.repeatable else self._call.lose(reason)
        except ApprovalRequired:
            self._invocation.rest()
            if self._approved:
                return self._finish("failed", "The tool asked for approval though it had been approved.")
            return await self._ask() or await self._execute(tries)
        except ToolRetryError as error:
            return self._finish("retried", str(error))
        except ToolFailedError as error:
            return self._finish("failed", error.tool_failed.content)
        except ToolFailed as error:
            return self._finish("failed", error.message)
        except (Exception, SystemExit) as error:
            if isinstance(cause := innermost(error), Fatal):
                raise cause from None
            if not isinstance(cause, NarthexError):
                logger.error("The tool %s raised", self._call.tool, exc_info=cause)
            return self._finish("failed", f"{type(cause).__name__}: {cause}")

    async def _invoke(self) -> Any:
        if self._tool.invoke:
            admitted.set((self._tool, self._invocation))
            return await self._handler(self._args)
        await self._invocation.begin()
        try:
            return await self._handler(self._args)
        except Exception as error:
            if _timed_out(error):
                raise CallLost("the tool timed out") from None
            raise

    def _finish(self, status: ToolStatus, result: Any) -> Message:
        returned = result if isinstance(result, ToolReturn) else ToolReturn(result)
        content = returned.return_value
        if extra := returned.content:
            content = [content, *([extra] if isinstance(extra, str) else extra)]
        draft = ToolReturnPart(self._call.tool, content)
        text = whole = content if isinstance(content, str) else draft.model_response_str()
        notes: Json = {"reveals": returned.tools} if returned.tools else {}
        if status != "success":
            text = self._gate.redact(text)
        if len(text) > self._gate.longest_result:
            text, notes["excerpt"] = excerpt(self._invocation, text), True
        if self._edited:
            text = f"The user changed the arguments to {dumps(self._invocation.arguments)}.\n{text}"
        if text != whole:
            content = [text, *draft.files] if draft.files else text
        return self._call.finish(status, content, to_jsonable_python(returned.metadata, fallback=repr), **notes)


def _timed_out(error: BaseException | None) -> bool:
    """pydantic-ai reports a tool's timeout as an invitation to try again."""
    return error is not None and (isinstance(error, TimeoutError) or _timed_out(error.__context__))


def _refusal(decision: Decision) -> str:
    if decision.verdict == "expired":
        return "Nobody approved this call in time, so it was denied."
    return "The user denied this call." + (f" They said: {decision.feedback}" if decision.feedback else "")
