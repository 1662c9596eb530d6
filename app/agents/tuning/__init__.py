"""All that reaches past the public API of pydantic-ai or the OpenAI SDK, mostly for speed."""

from typing import Any

from pydantic_ai import Agent, RunContext
from pydantic_ai._run_context import get_current_run_context
from pydantic_ai.capabilities import CombinedCapability


def tool_context() -> RunContext[Any]:
    """The context that the tool being called will get. A capability is only given a copy of it."""
    context = get_current_run_context()
    assert context
    return context


def lean(agent: Agent[Any, Any]) -> Agent[Any, Any]:
    """Drop the capabilities that every agent is given, tool search and a message queue. Ours use neither."""
    agent._root_capability = CombinedCapability([])
    return agent
