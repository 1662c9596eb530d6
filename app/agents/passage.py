"""One tool call on its way through the gate: checked, approved if it must be, and run at most once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic_ai import ApprovalRequired, RunContext, ToolDefinition, ToolFailed
from pydantic_ai.exceptions import ToolFailedError, ToolRetryError

from app.agents.failures import backoff
from app.agents.repair import Failure, repair
from app.agents.results import conclude
from app.core.calls import DOUBT, Call
from app.core.encoding import Json, as_text, dumps
from app.core.errors import Fatal, LimitReached, NarthexError, innermost
from app.core.messages import Message, ToolStatus
from app.core.questions import Decision, Question
from app.core.run import Run
from app.core.validation import Lenient, mismatch
from app.core.verdicts import ALLOWED
from app.guardrails.checks import check, refusal
from app.tools.rules import rule_for
from app.tools.tool import CallLost, Hitch, Invocation, TimedOut, Tool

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
    """One call's way through the gate. With no `ctx`, no agent made it.

    A method that gives no result has recorded a failure for the fixer.
    """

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
        others = partial(gate.use, ctx, call, run), partial(gate.has_tool, ctx)
        self._invocation = Invocation(
            call, run, call.arguments, False, gate.longest_result, *others, gate.relay, gate.in_script
        )
        self._tool = gate.tool_for(definition)
        self._preface = ""
        self._approved: Decision | None = None
        self._may_have_run, self._finding = False, ALLOWED

    async def through(self) -> Message:
        if not self._run.recall("failure") and (result := await self._attempt()):
            return result
        failure = Failure(**self._run.recall("failure"))
        return await repair(self._gate, self._ctx, self._tool, self._invocation, failure)

    async def _attempt(self) -> Message | None:
        call, run = self._call, self._run
        if run.effects.unsettled(call.path):
            return call.lose("the gateway stopped while the call was running")
        if self._gate.counts_repeats and run.count(call.signature) >= run.limits.repeated_calls:
            if self._gate.in_script:
                return call.finish(
                    "failed", f"It was not run: a run makes one call {run.limits.repeated_calls} times at most."
                )
            raise LimitReached(f"The model keeps making the same call to {call.tool}. See limits.repeated_calls.")
        try:
            await self._look_up()
            if await self._must_ask() and (refused := await self._ask()):
                return refused
        except ToolFailed as error:
            return await self._fail("failed", error.message, untrusted=False)
        return await self._execute()

    async def _look_up(self) -> None:
        """Find the tool and its rule as they now stand, for the arguments as they now stand."""
        tool, arguments = self._gate.tool_for(self._definition), self._invocation.arguments
        if rule_for(tool, self._gate.rules()).rule != "deny":
            # An MCP client gets the server's own verdict, and pydantic-ai has checked a function's arguments.
            schema = {} if self._gate.relay or not tool.invoke else tool.definition.parameters_json_schema
            if problem := mismatch(schema, arguments, Lenient):
                raise ToolFailed(f"It was not run, as its arguments are not valid. arguments{problem}")
            tool = await tool.narrow(tool, self._run, arguments) if tool.narrow else tool
        self._tool, self._rule = tool, rule_for(tool, self._gate.rules())
        self._invocation.repeatable = self._rule.repeatable
        if self._rule.rule != "deny":
            self._finding = await check(self._run, "tool_call", dumps(arguments), self._call.tool)

    @property
    def _forbidden(self) -> str | None:
        if self._finding.action == "block":
            return f"{refusal('tool_call', self._finding)}. It was not run."
        return "The operator's rules forbid this tool. It was not run." if self._rule.rule == "deny" else None

    @property
    def _needs_another(self) -> bool:
        flagged = self._finding.action == "ask"
        return self._rule.approver == "other" or (flagged and self._run.guardrails.spec.approver == "other")

    async def _must_ask(self) -> bool:
        run, call = self._run, self._call
        if run.asked("approval"):
            return True
        if self._forbidden:
            return False
        if self._tool.always_asks or self._needs_another or self._doubt:
            return True
        if self._rule.rule == "ask" and (grant := await run.effects.granted(call.tool, self._tool.fingerprint)):
            self._invocation.allowed_by = f"grant {grant}"
            return False
        return self._rule.rule == "ask"

    @property
    def _doubt(self) -> str:
        """What makes a person's decision necessary, whatever the rules and the grants say."""
        if self._finding.action == "ask":
            return f" A guardrail flagged it: {self._finding.reason}."
        if self._run.restored and self._rule.rule != "read_only":
            return DOUBT
        again = not self._rule.repeatable and self._run.effects.in_doubt(self._call.tool, self._call.arguments)
        return " An earlier try may already have taken effect." * again

    async def _ask(self) -> Message | None:
        """Wait for the decision, and give the call's result if it is not to run."""
        call = self._call
        question = self._run.asked("approval") or Question(
            kind="tool",
            tool=call.tool,
            arguments=call.arguments,
            tool_call_id=call.id,
            message=f"Run {call.tool}?{self._doubt}",
            schema=self._definition.parameters_json_schema,
            fingerprint=self._tool.fingerprint,
            needs_another=self._needs_another,
        )
        decision = await self._run.ask("approval", question)
        if not decision.approved:
            return call.finish("denied", _refusal(decision))
        await self._look_up()
        if self._rule.rule != "deny" and question.fingerprint not in (None, self._tool.fingerprint):
            return call.finish("failed", "The tool changed while its approval was pending, so it was not run.")
        self._approved, self._invocation.allowed_by = decision, f"approval of {decision.by}"
        if self._ctx:
            self._ctx.tool_call_approved = True
        return None if decision.arguments in (None, call.arguments) else await self._edit(decision.arguments or {})

    async def _edit(self, arguments: Json) -> Message | None:
        self._args = self._invocation.arguments = arguments
        self._preface = f"The user changed the arguments to {dumps(arguments)}.\n"
        await self._look_up()
        if not (self._ctx and self._ctx.tool_manager):
            return None
        edited = replace(self._call.part, args=arguments)
        checked = await self._ctx.tool_manager.validate_tool_call(edited, approved=True)
        if checked.validated_args is None or not checked.args_valid:
            problem = f"The user's edit of the arguments is not valid: {checked.validation_error}"
            return self._call.finish("failed", problem)
        self._args = checked.validated_args
        return None

    async def _execute(self, retries: int = 0) -> Message | None:
        if self._forbidden:
            return self._call.finish("denied", self._forbidden)
        if self._needs_another and (self._approved and self._approved.by) in (None, self._run.owner):
            return self._call.finish("denied", "The rules ask for the approval of someone else, so it was not run.")
        if self._rule.idempotent and not retries:  # it leaves no intent, and a crash may have cut it off
            self._may_have_run = bool(self._run.recall("tried"))
            if not self._may_have_run:
                self._run.record("tried", True)
        try:
            return await self._finish("success", await self._invoke())
        except Hitch as hitch:
            lost, reason = isinstance(hitch, CallLost), self._gate.redact(str(hitch))
            if lost and not self._rule.repeatable:
                return self._call.lose(reason)
            self._may_have_run |= lost and self._rule.rule != "read_only"
            if retries >= hitch.retries or (delay := backoff(retries, hitch.retry_after)) is None:
                return await self._fail("failed", f"No result: {reason}.")
            await asyncio.sleep(delay)
            return await self._execute(retries + 1)
        except ApprovalRequired:
            self._invocation.rest()
            if self._approved:
                return await self._finish("failed", "The tool asked for approval though it had been approved.")
            return await self._ask() or await self._execute(retries)
        except ToolRetryError as error:
            return await self._fail("retried", str(error))
        except ToolFailedError as error:
            return await self._fail("failed", error.tool_failed.content)
        except ToolFailed as error:
            return await self._fail("failed", error.message)
        except (Exception, SystemExit) as error:
            if isinstance(cause := innermost(error), Fatal):
                raise cause from None
            if not isinstance(cause, NarthexError):
                logger.error("The tool %s raised", self._call.tool, exc_info=cause)
            return await self._fail("failed", f"{type(cause).__name__}: {cause}")

    async def _invoke(self) -> Any:
        if self._tool.invoke:
            admitted.set((self._tool, self._invocation))
            return await self._handler(self._args)
        await self._invocation.begin()
        try:
            return await self._handler(self._args)
        except Exception as error:
            if _timed_out(error):
                raise TimedOut("the tool timed out") from None
            raise

    async def _fail(self, status: ToolStatus, problem: Any, *, untrusted: bool = True) -> Message | None:
        if self._may_have_run:  # so other arguments could be a second effect
            self._preface += "An earlier try got no answer, and may have taken effect.\n"
        if self._may_have_run or not (self._tool.fixable and self._gate.fixer_for(self._tool)):
            return await self._finish(status, problem, untrusted=untrusted)
        self._invocation.rest()
        error = self._gate.redact(as_text(problem))[: self._gate.longest_result // 2]
        if (finding := await check(self._run, "tool_result", error, self._call.tool)).action == "block":
            return await self._finish(status, error)
        self._run.record("failure", vars(Failure(self._invocation.arguments, finding.of(error), self._preface)))
        return None

    async def _finish(self, status: ToolStatus, result: Any, *, untrusted: bool = True) -> Message:
        untrusted &= bool(self._tool.invoke) and not self._tool.trusted
        return await conclude(self._invocation, self._gate.redact, status, result, self._preface, untrusted=untrusted)


def _timed_out(error: BaseException | None) -> bool:
    """pydantic-ai reports a tool's timeout as an invitation to try again."""
    return error is not None and (isinstance(error, TimeoutError) or _timed_out(error.__context__))


def _refusal(decision: Decision) -> str:
    if decision.verdict == "expired":
        return "Nobody approved this call in time, so it was denied."
    return "The user denied this call." + (f" They said: {decision.feedback}" if decision.feedback else "")
