import subprocess

import pytest
import yaml

from tests.support.gateway import NARTHEX
from tests.support.mind import form
from tests.support.model import call, say, script

CONFIG = """\
# Ours.
agents:
  clerk:
    instructions: Be curt.  # for now
    tools: ["t_*"]
"""


@pytest.fixture(scope="module")
def gateway(launch_once):
    return launch_once(files={"narthex.yaml": CONFIG})


def narthex(gateway, *arguments, cases, typed="", remote=True):
    (gateway.folder / "evals.yaml").write_text(yaml.safe_dump({"cases": cases}))
    env = gateway.env | ({"NARTHEX_URL": gateway.url} if remote else {})
    done = subprocess.run(
        [NARTHEX, *arguments], cwd=gateway.folder, env=env, input=typed, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def test_each_kind_of_check_passes_and_fails(gateway, mind, line):
    mind(
        {"claim of fact": lambda asked: form(unsupported=[asked["answer"]] * (asked["answer"] not in asked["results"]))}
    )
    reads = script(call(("t_read", {})), call(("t_write", {"line": line})), say("did read"))
    checks = {
        "output": ({"Contains": "did"}, {"Contains": "didn't"}),
        "order": ({"Called": ["t_read", "t_write"]}, {"Called": ["t_write", "t_read"]}),
        "absent": ({"NotCalled": ["t_fail"]}, {"NotCalled": "t_write"}),
        "cost": ({"MaxCost": {"model_calls": 3, "tokens": 90}}, {"MaxCost": {"tokens": 89}}),
        "price": ("Grounded", {"MaxCost": {"dollars": 1}}),
    }
    cases = [
        {"name": f"{name}-{verdict}", "inputs": reads, "evaluators": [check]}
        for name, pair in checks.items()
        for verdict, check in zip(("ok", "FAIL"), pair, strict=True)
    ]
    cases += [{"name": "made-up-FAIL", "inputs": script(say("Pigs fly.")), "evaluators": ["Grounded"]}]
    cases += [
        {"name": "expected-FAIL", "inputs": "Hi", "expected_output": "no", "evaluators": [{"NotCalled": "t_read"}]},
        {"name": "number-ok", "inputs": script(say("5")), "expected_output": 5},
        {"name": "error-FAIL", "inputs": script(say("", fail=[401]))},
    ]
    status, said = narthex(gateway, "eval", "evals.yaml", cases=cases)
    assert [case["name"] for case in cases if f"{case['name'].rpartition('-')[2]:6}{case['name']}" not in said] == [], (
        said
    )
    assert (status, "6 of 14 passed" in said, gateway.effects(line), gateway.get("/chats")["items"]) == (1, True, 0, [])


def test_only_a_new_failure_is_a_regression_and_no_gateway_need_be_running(launch):
    gateway = launch()
    gateway.stop()
    cases = [{"name": name, "inputs": "Hi", "expected_output": wanted} for name, wanted in (("a", "ok"), ("b", "no"))]
    assert narthex(gateway, "eval", "evals.yaml", "--save", "base.json", cases=cases, remote=False)[0] == 1
    gateway.start()
    assert narthex(gateway, "eval", "evals.yaml", "--baseline", "base.json", cases=cases)[0] == 0
    cases[0]["expected_output"] = "yes"
    status, said = narthex(gateway, "eval", "evals.yaml", "--baseline", "base.json", cases=cases)
    assert (status, said.endswith("Regressions: a.\n")) == (1, True)
    assert (
        "can't be read as a dataset"
        in narthex(gateway, "eval", "evals.yaml", cases=[{"inputs": "", "evaluators": ["Nope"]}])[1]
    )


def test_better_instructions_are_scored_and_written_only_if_accepted(gateway, mind):
    def propose(asked):
        return form(critique=asked["runs"][0]["feedback"]["comment"], instructions="Be kind.")

    mind({"had these bad": propose, "Be curt.": "No.", "Be kind.": "Gladly."})
    cases, file = [{"inputs": "Help me.", "expected_output": "Gladly."}], gateway.folder / "narthex.yaml"
    assert "nothing to learn from" in narthex(gateway, "improve", "clerk", cases=cases)[1]
    gateway.http.post(
        f"/runs/{gateway.ask('Help.', agent='clerk').run_id}/feedback", json={"rating": "bad", "comment": "Rude."}
    )
    _, said = narthex(gateway, "improve", "clerk", cases=cases)
    assert (
        [part in said for part in ("Rude.", "-Be curt.\n+Be kind.", "0 now, and 1 as proposed")],
        file.read_text(),
    ) == ([True] * 3, CONFIG)
    narthex(gateway, "improve", "clerk", cases=cases, typed="y\n")
    assert (file.read_text(), gateway.output("clerk", "Help.")) == (CONFIG.replace("curt", "kind"), "No.")
