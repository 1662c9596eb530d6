"""Drives pydantic-ai's loop from a stored transcript.

A first try, a retry, a fallback, a compaction and a resume all take the same path: start the agent on the transcript.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from pydantic_ai import Agent, AgentRun, ModelRequest, ModelResponse, ModelSettings, UsageLimits, UserError
from pydantic_ai.capabilities import AbstractCapability, NativeTool, ReinjectSystemPrompt
from pydantic_ai.exceptions import (
    AgentRunError,
    ModelAPIError,
)
from pydantic_ai.messages import TextPart, ToolReturnPart
from pydantic_ai.models import Model
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.usage import RequestUsage

from app.agents.answers import caveat_in, output_type_for
from app.agents.attachments import read_attachments
from app.agents.context import BYTES_PER_TOKEN, Context, refuse_files, visible
from app.agents.failures import check_whole, is_overflow, lacks_tools, refused_content, retry_delay
from app.agents.gate import Gate, Gated
from app.agents.models import can_search, traced
from app.agents.offer import Offer
from app.agents.prompted import Prompted
from app.agents.relay import Relay, Relayed
from app.agents.toolset import Toolset
from app.core.calls import Call
from app.core.errors import ModelError
from app.core.events import TextDelta, ToolCall
from app.core.messages import Message, last_asked, open_calls
from app.core.roles import Role
from app.core.run import Charge, Run
from app.tools.memory import RECALL
from app.tools.rules import rule_for
from app.tools.tool import Tool

if TYPE_CHECKING:
    from app.agents.step import AgentStep

NO_LIMITS = UsageLimits(request_limit=None)  # the run's own limits span its steps and its restarts


class StartOver(Exception):
    """The transcript is no longer what the agent has in mind."""


class Turn:
    def __init__(self, step: "AgentStep", run: Run, offer: Offer, instructions: Sequence[str], role: Role) -> None:
        self._step, self._run, self._offer, self._instructions, self._role = step, run, offer, instructions, role
        self._relay = Relay(run)
        self._shown: dict[str, Tool] = {}
        self._charge: Charge | None = None
        self._retries = 0
        self._shrunk = False

    async def play(self) -> Any:
        failures: list[Exception] = []
        for choice in [self._role.model] if self._role.model else self._step.models:
            try:
                return await self._play_with(await self._step.services.models.get(choice))
            except (ModelAPIError, ModelError, UserError) as error:
                failures.append(error)
            except AgentRunError as error:
                failures.append(error)
                break
        if len(failures) == 1 and isinstance(failures[0], ModelError):
            raise failures[0]
        detail = " The next model failed too: ".join(str(failure)[:1000] for failure in failures)
        if refused_content(failures[-1]) and refuse_files(self._run):
            detail += " The attached files will be left out of this chat's later turns."
        raise ModelError(f"The model failed: {detail}")

    async def _play_with(self, model: Model) -> Any:
        self._context, self._retries = Context(self._run, model, self._step.context_window), 0
        without_tools = self._step.services.models.without_tools
        while True:
            native = model.profile.get("supports_tools", True) and model.model_id not in without_tools
            try:
                output = await self._iterate(model if native and not self._step.prompted_tools else Prompted(model))
                if not self._run.take_steering():
                    return output
            except StartOver:
                pass
            except (AgentRunError, UserError) as error:
                self._relay.drop()
                if native and lacks_tools(error):
                    without_tools.add(model.model_id)
                elif not await self._recover(error):
                    raise

    async def _recover(self, error: Exception) -> bool:
        if is_overflow(error):
            first, self._shrunk = not self._shrunk, True
            return first and await self._context.shrink()
        if (delay := retry_delay(error, self._retries)) is None:
            # A tool's file can just be described. The user should hear that theirs was refused.
            from_tool = visible(self._run.transcript)[-1].role != "user"
            return refused_content(error) and (
                (from_tool and refuse_files(self._run)) or self._context.withhold_old_files()
            )
        self._retries += 1
        await asyncio.sleep(delay)
        return True

    async def _iterate(self, model: Model) -> Any:
        step, run, context = self._step, self._run, self._context
        if not open_calls(run.transcript):
            run.take_steering()
        context.recalled = await self._recalled()
        await self._prepare_request()
        longest = min(run.limits.tool_result_characters, int(context.window * BYTES_PER_TOKEN / 4))
        gate = Gate(run, self._offer.shown, lambda: step.services.rules, step.services.redact, longest)
        gate.usable, gate.fixer, gate.hooked = self._offer.usable, step.fixer, step.users_own
        capabilities = ([Gated(gate), ReinjectSystemPrompt()] if step.users_own else []) + self._web_search(model)
        async with step.agent.iter(
            message_history=context.history(),
            output_type=output_type_for(self._role, step.agent),
            model=traced(model) if step.users_own else Relayed(traced(model), self._relay),
            instructions="\n\n".join(self._instructions) or None,
            model_settings=cast(ModelSettings | None, step.model_settings),
            deps=step.deps(run) if step.deps else None,
            toolsets=[Toolset(gate, gated_outside=step.users_own)],
            capabilities=capabilities or None,
            usage_limits=NO_LIMITS,
            conversation_id=run.chat_id,
            infer_name=False,
        ) as agent_run:
            try:
                answer = await self._follow(agent_run, gate, model)
            except BaseException as error:
                self._settle(None if self._relay.latest or not isinstance(error, Exception) else RequestUsage())
                raise
        assert agent_run.result
        output = agent_run.result.output
        if answer and isinstance(output, str) and (caveat := caveat_in(run)):
            run.emit(TextDelta(self._relay.message_id, caveat))
            answer.parts, output = [*answer.parts, TextPart(caveat)], output + caveat
        said = answer and Message("assistant", answer).text
        # Stored with no `await` before the step's own result, or a resume would ask the model again.
        if (stored := await self._store(answer)) and isinstance(output, str) and stored.text != said:
            output = stored.text
        if open_calls(run.transcript):
            self._store_results(agent_run.all_messages()[-1], gate)
        return output

    async def _prepare_request(self) -> bool:
        """Choose the tools and make the transcript fit. Say whether either has changed.

        With new tools the agent starts over, or pydantic-ai would announce them in a message that is not stored.
        """
        read = await read_attachments(self._step.services.documents, self._run, self._context.window, self._speaks)
        await self._offer.refresh()
        before, self._shown = self._shown, self._offer.shown()
        tool_bytes = sum(tool.size for tool in self._shown.values())
        self._context.overhead_bytes = sum(map(len, self._instructions)) + tool_bytes + len(self._context.recalled)
        compacted = not open_calls(self._run.transcript) and await self._context.fit()
        return read or compacted or before.keys() != self._shown.keys()

    async def _recalled(self) -> str:
        """For the agent that the user speaks to, and any other that may recall."""
        knowledge, run = self._step.services.knowledge, self._run
        if not knowledge.memories.holders or ("/" in run.path and RECALL not in self._step.kit().usable):
            return ""
        viewer = knowledge.viewer_of(run)
        return await knowledge.recalling.for_a_prompt(viewer, last_asked(run.transcript).text) if viewer else ""

    @property
    def _speaks(self) -> bool:
        """Whether its answer is text that the user reads."""
        return "/" not in self._run.path and self._step.agent.output_type is str

    def _web_search(self, model: Model) -> list[AbstractCapability[Any]]:
        """The provider runs it without a word, so it can't be had under a rule that asks."""
        tool = self._step.kit().provider_search
        if not (tool and can_search(model)) or rule_for(tool, self._step.services.rules).rule in ("ask", "deny"):
            return []
        return [NativeTool(WebSearchTool())]

    async def _follow(self, agent_run: AgentRun[Any, Any], gate: Gate, model: Model) -> ModelResponse | None:
        """Store each message as the agent gets to it, and give the last response if it is still to be stored."""
        streamed, answered, unstored = False, False, None
        async for node in agent_run:
            if Agent.is_model_request_node(node):
                if answered:
                    await self._store(unstored)
                    unstored = None
                    diverged = self._store_results(node.request, gate)
                    if self._run.take_steering() | await self._prepare_request() | diverged:
                        raise StartOver
                self._charge = await self._run.reserve(model, self._context.tokens)
                if self._step.users_own:  # its capabilities may watch or rewrite the stream
                    async with node.stream(agent_run.ctx) as events:
                        async for event in events:
                            self._relay(event)
                streamed = True
            elif Agent.is_call_tools_node(node):
                answered = True
                if streamed:
                    unstored = await self._accept(node.model_response, model)
        return unstored

    def _settle(self, reported: RequestUsage | None) -> None:
        """A provider bills for a call that is cut short or gives no count, so that one is estimated."""
        if charge := self._charge:
            self._charge, written = None, int(self._relay.characters / BYTES_PER_TOKEN)
            estimate = RequestUsage(input_tokens=self._context.tokens, output_tokens=written)
            charge(estimate if reported is None else reported)

    async def _accept(self, response: ModelResponse, model: Model) -> ModelResponse | None:
        self._settle(response.usage if response.usage.total_tokens else None)
        check_whole(response, model)
        self._retries, self._shrunk = 0, False
        if not response.tool_calls:
            return response
        ids: set[str] = set()
        for position, part in enumerate(response.tool_calls):
            part.tool_call_id += f"_{position}" if part.tool_call_id in ids else ""
            ids.add(part.tool_call_id)
        unshown = self._offer.cover(response)
        await self._store(response)
        if unshown:
            raise StartOver
        return None

    async def _store(self, response: ModelResponse | None) -> Message | None:
        """Gives the message as the steps that guard the output have left it."""
        if not (response and response.parts):
            return None
        self._offer.note_in(response)
        self._run.append(message := await self._run.release(Message("assistant", response, self._relay.message_id)))
        for id, part in self._run.transcript[-1].calls.items():
            self._run.emit(ToolCall(message.id, id, part.tool_name, part.args_as_dict()))
        self._relay.reset()
        return message

    def _store_results(self, request: ModelRequest | ModelResponse, gate: Gate) -> bool:
        """Store a result for each open call, and say whether any is not the one that the agent has."""
        returned = {part.tool_call_id: part for part in request.parts if isinstance(part, ToolReturnPart)}
        diverged = False
        for id, part in open_calls(self._run.transcript).items():
            # A call that never reached the gate was invalid, or its tool has gone, or it gave the final output.
            theirs = returned.get(part.tool_call_id)
            status = theirs.outcome if theirs and theirs.outcome in ("success", "retried") else "failed"
            message = Call(self._run, id, part).close(status, theirs.content if theirs else "The call was not made.")
            diverged |= id not in gate.entered and not (theirs and theirs.content == message.result.content)
            self._run.append(message)
        if isinstance(request, ModelRequest) and (
            rest := [p for p in request.parts if not isinstance(p, ToolReturnPart)]
        ):
            self._run.append(Message("note", replace(request, parts=rest)))
        return diverged
