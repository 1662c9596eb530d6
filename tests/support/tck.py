"""Serves an agent for the A2A TCK, which chooses what it should do by message id.

`python -m tests.support.tck PORT [unique]` runs until it is interrupted. `proxy` explains `unique`.
"""

import asyncio
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from pydantic_ai import BinaryContent, DocumentUrl

from app.core.questions import Question

FORM = {"type": "object", "properties": {"answer": {"type": "string"}}}
OUTPUTS = {
    "artifact-file-url": DocumentUrl(
        "https://example.com/output.txt", media_type="text/plain", identifier="output.txt"
    ),
    "artifact-file": BinaryContent(b"A file.", media_type="text/plain", identifier="output.txt"),
    "artifact-data": {"key": "value", "count": 42},
    "artifact-text": "Generated text content",
    "message-response": "Direct message response",
}


async def agent(run, _text):
    scenario = next(message.id for message in reversed(run.transcript) if message.role == "user")
    if "input-required" in scenario:
        for round in count():
            decision = await run.ask(f"more{round}", Question(kind="input", message="And?", schema=FORM))
            if "input-required" not in decision.reply["id"]:
                break
    if "resubscribe" in scenario:
        await asyncio.sleep(4)
    return next((output for name, output in OUTPUTS.items() if name in scenario), "Done.")


if __name__ == "__main__":
    from tests.support.gateway import Gateway
    from tests.support.model import Model

    with tempfile.TemporaryDirectory() as folder:
        config = {"agents": {"assistant": {"python": f"{__file__}:agent"}}}
        gateway = Gateway(Path(folder), Model(), config, {}, {"NARTHEX_WEBHOOK_HOSTS": "127.0.0.1"}).start()
        try:
            subprocess.run([sys.executable, "-m", "tests.support.proxy", gateway.url, *sys.argv[1:]])
        finally:
            gateway.stop()
            print(gateway.log)
