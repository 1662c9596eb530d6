"""What a turn costs through each interface, on small and large inputs: `python -m benchmarks.turns`. Linux only."""

import base64
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.support.gateway import Gateway, unique
from tests.support.model import Model, call, say, script
from tests.support.samples import noise

IMAGE = base64.b64encode(noise(15)).decode()
WAITING = 2000


def cpu_seconds(gateway: Gateway) -> float:
    fields = Path(f"/proc/{gateway.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(gateway: Gateway) -> float:
    return int(Path(f"/proc/{gateway.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def through_stream(gateway: Gateway, prompt: str, chat: str, image: str | None = None) -> None:
    stream = gateway.send(prompt, chat, files=image and [{"name": "a.png", "media_type": "image/png", "data": image}])
    if "t_write" in prompt:
        gateway.decide(stream.until("approval_required"))
    assert stream.finish().last["status"] == "completed"


def through_ag_ui(gateway: Gateway, prompt: str, chat: str, image: str | None = None) -> None:
    picture = {"type": "image", "source": {"type": "data", "value": image, "mimeType": "image/png"}}
    content = [{"type": "text", "text": prompt}, picture] if image else prompt
    body = {"threadId": chat, "runId": unique(), "messages": [{"id": unique(), "role": "user", "content": content}]}
    outcome = gateway.open("POST", "/ag-ui", body).finish().last["outcome"]
    if interrupts := outcome.get("interrupts"):
        resume = [{"interruptId": interrupts[0]["id"], "status": "resolved", "payload": {"approved": True}}]
        outcome = gateway.open("POST", "/ag-ui", body | {"resume": resume}).finish().last["outcome"]
    assert outcome["type"] == "success"


def measure(gateway: Gateway, turn: Callable[..., None], times: int, replies: list, chat=None, image=None) -> str:
    before, seconds = cpu_seconds(gateway), []
    for _ in range(times):
        began = time.perf_counter()
        turn(gateway, script(*replies), chat or unique(), image)
        seconds.append(time.perf_counter() - began)
        gateway.model.requests.clear()
    return f"{(cpu_seconds(gateway) - before) / times * 1000:.0f} / {statistics.median(seconds) * 1000:.0f}"


def main(gateway: Gateway) -> None:
    began = time.perf_counter()
    gateway.start().get("/health")
    print(f"Healthy after {time.perf_counter() - began:.1f} s")
    through_stream(gateway, script(call(("t_read", {}))), "warm-up")
    print(f"Idle: {megabytes(gateway):.0f} MB")
    for _ in range(500):
        through_stream(gateway, "A short question.", "long")

    cases = {
        "A short answer": (100, [say("one two three")]),
        "One tool call": (100, [call(("t_read", {}))]),
        "One approved call": (50, [call(("t_write", {"line": "x"}))]),
        "50 parallel calls": (10, [call(*[("t_read", {"n": n}) for n in range(50)])]),
        "A 5 MB tool result": (5, [call(("t_huge", {}))]),
        "A 20,000-word answer": (3, [say("word " * 20_000)]),
        "Turn 500 of a chat": (20, [say("one two three")], "long"),
        "A 15 MB image": (3, [say("one two three")], None, IMAGE),
    }
    print("\n| CPU / wall, in ms | `/stream` | `/ag-ui` |\n|---|---|---|")
    for name, case in cases.items():
        print(f"| {name} | {measure(gateway, through_stream, *case)} | {measure(gateway, through_ag_ui, *case)} |")

    gateway.restart()
    for _ in range(WAITING):
        stream = gateway.send(script(call(("t_write", {"line": "x"}))))
        stream.until("run_waiting")
        stream.close()
    print(f"\n{WAITING} waiting runs: {megabytes(gateway):.0f} MB")
    began = time.perf_counter()
    gateway.restart().decide(gateway.get("/api/approvals")["items"][0]).raise_for_status()
    print(f"Restarted with them and decided one after {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        served = Gateway(Path(folder), Model())
        try:
            main(served)
        finally:
            served.stop()
