"""Speed-ups that reach past the public API of pydantic-ai or the OpenAI SDK. Nothing outside this package does."""

from typing import Any

from pydantic_ai import Agent
from pydantic_ai.capabilities import CombinedCapability


def lean(agent: Agent[Any, Any]) -> Agent[Any, Any]:
    """Drop the capabilities that every agent is given, tool search and a message queue. Ours use neither."""
    agent._root_capability = CombinedCapability([])
    return agent
