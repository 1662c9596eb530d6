"""The gateway's CPU for a turn through each protocol's own client: `python -m benchmarks.protocols`. Linux only."""

import asyncio
import base64
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.clients import CLIENTS, Acp, Client, OpenAI
from tests.support.gateway import Gateway, unique
from tests.support.model import Model, call, say, script
from tests.support.samples import noise

ROUNDS = 5
IMAGE = base64.b64encode(noise(3)).decode()
# The turns in a round, how many of them share a chat, the model's replies, and an image.
CASES = {
    "Short": (20, 1, [say("one two three")], None),
    "A tool": (10, 1, [call(("t_read", {}))], None),
    "An approval": (10, 1, [call(("t_write", {"line": "x"}))], None),
    "Paced": (1, 1, [say("word " * 50, pace=0.02)], None),
    "5,000 words": (1, 1, [say("word " * 5000)], None),
    "30-turn chat": (30, 30, [say("word " * 50)], None),
    "3 MB image": (5, 1, [say("one two three")], IMAGE),
}


def cpu_seconds(gateway: Gateway) -> float:
    threads = Path(f"/proc/{gateway.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


async def new_chat(client: Client) -> None:
    client.chat, client.id = unique(), unique()
    if isinstance(client, Acp):
        client.chat = (await client.agent.new_session(cwd="/", mcp_servers=[])).session_id
    elif isinstance(client, OpenAI):
        client.history = []


async def cost(client: Client, turns: int, per_chat: int, replies: list, image: str | None) -> float:
    before = cpu_seconds(client.gateway)
    for turn in range(turns):
        if not turn % per_chat:
            await new_chat(client)
        seen = await client.send(script(*replies), image)
        seen = await client.decide() if seen.request else seen
        assert seen.text and not seen.error, seen
        client.gateway.model.requests.clear()
    return (cpu_seconds(client.gateway) - before) / turns * 1000


async def main(gateway: Gateway, node: str, kinds: list[str]) -> None:
    async def measure(kind: str, case: tuple) -> float:
        async with CLIENTS[kind](gateway, node) as client:
            await cost(client, 1, *CASES["Short"][1:])
            return await cost(client, *case)

    for kind in kinds:
        await measure(kind, CASES["An approval"])
    table = {kind: [] for kind in kinds}
    for case in CASES.values():
        rounds = [{kind: await measure(kind, case) for kind in kinds} for _ in range(ROUNDS)]
        table["stream"].append(f"{statistics.median(costs['stream'] for costs in rounds):.1f} ms")
        for kind in kinds[1:]:
            table[kind].append(f"{statistics.median(costs[kind] / costs['stream'] for costs in rounds):.2f}")
    print(f"| Client | {' | '.join(CASES)} |\n{'|---' * (len(CASES) + 1)}|")
    for kind, cells in table.items():
        print(f"| `{kind}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    driver = ["node", Path(__file__).parent.parent / "tests/node/clients.js"]
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(driver, stdout=subprocess.PIPE, text=True) as js:
        served = Gateway(Path(folder), Model()).start()
        try:
            chosen = ["stream", *sys.argv[1:]] if sys.argv[1:] else list(CLIENTS)
            asyncio.run(main(served, f"http://127.0.0.1:{int(js.stdout.readline())}", chosen))
        finally:
            served.stop()
            js.kill()
