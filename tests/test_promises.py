"""Interleaves messages, decisions, cancels and crashes at random, and then checks the six promises."""

import random
import time
from collections import Counter

import pytest

from tests.conftest import AGENTS
from tests.support.gateway import Gateway, eventually
from tests.support.model import call, say, script

CHATS = ["a", "b", "c"]


class World:
    def __init__(self, gateway: Gateway, seed):
        self.gateway, self.random = gateway, random.Random(seed)
        self.tools = {}  # by the line that each call would write
        self.acknowledged = []
        self.verdicts = {}
        self.requests = {}

    def a_call(self, depth):
        if depth < 2 and self.random.random() < 0.2:
            return f"narthex_ask_{['manager', 'worker'][depth]}", {"task": self.a_script(depth + 1)}
        line = f"line{len(self.tools)}"
        self.tools[line] = self.random.choice(["t_write", "t_write", "t_allowed", "t_read", "t_forbidden"])
        return self.tools[line], {"line": line, "seconds": self.random.choice([0, 0, 0.1, 0.4])}

    def a_script(self, depth=0):
        rounds = [
            call(*(self.a_call(depth) for _ in range(self.random.randint(1, 3))))
            for _ in range(self.random.randint(0, 2))
        ]
        return script(*rounds, say("all done now", pace=self.random.choice([0, 0.05])))

    def message(self):
        chat, prompt = self.random.choice(CHATS), self.a_script()
        policy = self.random.choice([None, "queue", "queue", "queue", "interrupt", "steer"])
        stream = self.gateway.send(prompt, chat, on_busy=policy)
        stream.close()
        self.acknowledged.append((chat, prompt))

    def decide(self):
        self.requests |= {request["request_id"]: request for request in self.gateway.get("/api/approvals")["items"]}
        recent = list(self.requests.values())[-6:]
        for request in self.random.sample(recent, min(len(recent), 4)):
            self.answer(request, self.random.choice(["approve", "approve", "deny"]))

    def answer(self, request, verdict):
        status = self.gateway.decide(request, verdict).status_code
        assert status in (200, 409)
        if status == 200:
            assert request["arguments"]["line"] not in self.verdicts, "decided twice"
            self.verdicts[request["arguments"]["line"]] = verdict

    def live(self):
        return [
            run
            for run in self.gateway.get("/runs", limit=1000)["items"]
            if run["status"] in ("queued", "running", "waiting")
        ]

    def cancel(self):
        if live := self.live():
            assert self.gateway.cancel(self.random.choice(live)["id"]).status_code in (200, 409)

    def crash(self):
        self.gateway.restart()
        self.gateway.tools()

    def settle(self):
        for request in self.gateway.get("/api/approvals")["items"]:
            self.answer(request, "approve")
        return not self.live()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_promises_hold(launch, model, seed):
    gateway = launch(
        {"agents": {name: AGENTS[name] for name in ("assistant", "manager", "worker")}},
        env={"NARTHEX_UNLOAD_SECONDS": "0.1"},
    )
    world = World(gateway, seed)
    gateway.tools()
    actions = [world.message] * 20 + [world.decide] * 35 + [world.cancel] * 3 + [world.crash] * 3
    world.random.shuffle(actions)
    for action in actions:
        action()
        time.sleep(world.random.choice([0, 0.01, 0.05, 0.15]))
    eventually(world.settle, 90)
    gateway.restart()

    # 1. Acknowledged means stored.
    stored = {chat: gateway.messages(chat) for chat in {chat for chat, _ in world.acknowledged}}
    for chat, prompt in world.acknowledged:
        assert [message["content"] for message in stored[chat]].count(prompt) == 1

    # 2. Only a cancel stops a run.
    outcomes = Counter()
    for run in gateway.get("/runs", limit=1000)["items"]:
        log = gateway.attach(run["id"]).finish()
        assert log.of("run_finished") == [log.last] and log.last["status"] == run["status"] != "failed"
        assert len({event["id"] for event in log.events}) == len(log.events)
        if run["status"] == "completed":
            assert [m for m in stored[run["chat_id"]] if m["run_id"] == run["id"]][-1]["content"] == run["output"]
        assert sorted(e["request_id"] for e in log.of("approval_required")) == sorted(
            e["request_id"] for e in log.of("approval_resolved")
        )

        # 3. What a result says agrees with what the tool did.
        lines = {event["tool_call_id"]: event["arguments"].get("line") for event in log.of("tool_call")}
        assert max(Counter(event["tool_call_id"] for event in log.of("tool_result")).values(), default=1) == 1
        for result in log.of("tool_result"):
            outcomes[result["status"]] += 1
            if (
                (line := lines[result["tool_call_id"]])
                and world.tools[line] != "t_read"
                and result["status"] != "unknown"
            ):
                assert gateway.effects(line) == (result["status"] == "success"), result
    assert outcomes["success"] and outcomes["denied"]

    for line, tool in world.tools.items():
        # 3 again, 4 and 6: no side effect happens twice, without its approval, or against a denial.
        permitted = world.verdicts.get(line, "approve" if tool == "t_allowed" else "deny") == "approve"
        assert tool == "t_read" or gateway.effects(line) <= permitted, line

    # 5. Every call has its result, and the model, which checks, takes each history.
    for chat, messages in stored.items():
        calls = [made["id"] for message in messages for made in message.get("tool_calls", [])]
        assert calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        assert gateway.ask("Anything else?", chat).last["status"] == "completed"
    assert "Traceback" not in gateway.log
