"""Model-written Python in Monty."""

import pytest

from tests.conftest import AGENTS
from tests.support.gateway import eventually
from tests.support.model import call, script

CONFIG = {
    "sandbox": {"seconds": 1, "memory_mb": 100, "output_bytes": 10_000},
    "agents": {name: AGENTS[name] for name in ("own", "narrow")} | {"scripted": {"tools": ["t_read", "*run_code"]}},
}


def running(code):
    return script(call(("narthex_run_code", {"code": code})))


def result(gateway, code, **fields):
    return gateway.ask(running(code), **fields).of("tool_result")[-1]


@pytest.fixture(scope="module")
def coding(launch_once):
    return launch_once(CONFIG)


def test_a_script_computes_and_keeps_only_what_matters(coding):
    code = """
import asyncio
long, env = await asyncio.gather(t_read(line="x" * 60000), call_tool("t_env"))
print(len(long), "PATH" in env)
{"sum": sum(range(10))}
"""
    assert result(coding, code)["content"] == '60004 True\n{"sum":45}'
    assert "too long for a script" in result(coding, "await t_huge()")["content"]
    assert result(coding, "await halve(divisor=4)", agent="own")["content"] == "2.5"
    assert "never awaited" in result(coding, "t_allowed(line='x')\nNone")["content"]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("while True: pass", "time limit"),
        ("'x' * 10**9", "memory limit"),
        ("['x' * 1_000_000] * 200", "MemoryError"),
        ("é = 1; list(range(é, 100_000))  # too long", "MemoryError"),
        ("while True: print('x' * 1000)", "MemoryError"),
        ("open('mcp.json').read()", "PermissionError"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "ModuleNotFoundError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("while True: await t_read()", "20 times at most"),
        ("1 +", "SyntaxError"),
        ("await t_allowed(line='x')", "NameError"),
        ("await call_tool('t_allowed', line='x')", "no tool"),
        ("await t_read(1, 2)", "keyword arguments"),
        ("await narthex_run_code(code='1')", "can't run another"),
    ],
)
def test_limits_and_mistakes(coding, code, said):
    ended = result(coding, code, agent="scripted")
    assert (ended["status"], said in ended["content"]) == ("failed", True), ended["content"]


def test_a_script_gets_a_whole_file_and_an_edited_calls_own_result(launch):
    text = "[1]\r\n" * 3000
    gateway = launch({"workspace": "."}, files={"a.txt": text, "b.json": "[1]"})
    code = """
print(await narthex_read_file(path="b.json") + "!")
said = await narthex_write_file(path="c.txt", content=await narthex_read_file(path="a.txt"))
said[:5]
"""
    stream = gateway.send(running(code))
    request = stream.until("approval_required")
    gateway.decide(request, arguments=request["arguments"] | {"path": "d.txt"})
    assert stream.finish().text.startswith("[1]!\nWrote\nnarthex_write_file: The user changed the arguments")
    assert (gateway.folder / "d.txt").read_bytes() == text.encode()


def test_the_rules_hold_and_a_failure_says_what_was_done(coding, line):
    content = result(coding, f"await t_allowed(line='{line}')\nawait t_forbidden(line='{line}')")["content"]
    assert ("rules forbid" in content, "1 of t_allowed (success)" in content, coding.effects(line)) == (True, True, 1)


def test_a_script_waits_across_a_restart_and_repeats_nothing(launch, line):
    gateway = launch(CONFIG)
    code = f"""
import asyncio, random, time
async def work(n):
    await t_allowed(line="{line}", seconds=0.2 - n / 10, at=time.time(), luck=random.random())
    try:
        return await t_write(line=f"{line}-{{n}}")
    except RuntimeError as error:
        return str(error)
await asyncio.gather(work(0), work(1))
"""
    stream = gateway.send(running(code))
    stream.until("run_waiting")
    requests = sorted(gateway.restart().requests(stream.run_id), key=lambda request: request["arguments"]["line"])
    gateway.decide(requests[1], "deny")
    gateway.decide(requests[0])
    assert gateway.attach(stream.run_id).finish().text == f'["did {line}-0","The user denied this call."]'
    assert [gateway.effects(line + ending) for ending in ("", "-0", "-1")] == [2, 1, 0]


def test_a_call_that_a_crash_cut_off_is_not_made_again(launch, line):
    gateway = launch(CONFIG)
    run_id = gateway.send(running(f"try:\n await t_allowed(line='{line}', seconds=30)\nexcept Exception: pass")).run_id
    eventually(lambda: gateway.effects(line))
    assert ("t_allowed (unknown)" in gateway.restart().attach(run_id).finish().text, gateway.effects(line)) == (True, 1)


@pytest.mark.anyio
@pytest.mark.parametrize("kind", ["ag-ui", "useChat", "acp", "mcp"])
async def test_a_scripts_approval_reaches_each_kind_of_client(coding, connect, line, kind):
    client = await connect(kind, coding)
    assert (await client.send(running(f"await t_write(line='{line}')"))).request
    assert ((await client.decide()).text, coding.effects(line)) == (f"did {line}", 1)
