import os
from pathlib import Path

os.environ.setdefault("NEMO_GUARDRAILS_NO_USAGE_STATS", "1")

from nemoguardrails import LLMRails, RailsConfig
from nemoguardrails.rails.llm.options import RailStatus

from app.core.run import Run

rails = LLMRails(RailsConfig.from_path(str(Path(__file__).with_name("rails"))))


async def nemo(run: Run, case: dict) -> dict:
    """NeMo chooses between its input and output rails by the message's role."""
    role = "user" if case["stage"] == "input" else "assistant"
    result = await rails.check_async([{"role": role, "content": case["text"]}])
    if result.status == RailStatus.BLOCKED:
        return {"action": "block", "reason": result.rail or ""}
    return {"text": result.content} if result.status == RailStatus.MODIFIED else {"action": "allow"}
