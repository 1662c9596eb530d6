import json
import random
import time

import pytest
import yaml

from app.catalog.library import Library
from app.core.errors import ConfigError
from app.core.redaction import Redactor
from app.core.settings import Settings
from tests.conftest import ROOT
from tests.support.gateway import eventually, unique
from tests.support.mind import form
from tests.support.model import say, script
from tests.support.stdio_server import PIXEL

STEPS = f"{ROOT}/tests/support/flows.py"
CONFIG = """
agents:
  assistant: {delegates: [sum_up]}
  worker: {instructions: Work hard.}
  sorter: {instructions: Sort it.}
  broken: {model: "openai-chat:broken"}
flows:
  spoken: {chain: [$:shout, worker]}
  both: {parallel: [worker, worker]}
  named: {parallel: {loud: $:shout, size: $:length}}
  sizes: {chain: [$:words, {each: $:length}]}
  growing: {chain: [$:length, {loop: $:double, until: $:is_large}]}
  sorted: {branch: sorter, cases: {loud: $:shout, yes: $:length}, otherwise: {fill: "No case for {.}"}}
  diamond:
    graph:
      end: {fill: "{loud} {twice} {input}"}
      loud: $:shout
      size: $:length
      twice: {chain: [{pick: size}, $:double]}
    after: {twice: size, end: [loud, twice]}
  send: {chain: [{gate: "Send it?"}, {tool: t_allowed}]}
  maybe: {gate: "Send it?", otherwise: {fill: "Kept {input}: {feedback}"}}
  sum_up: {step: $:total, description: Prices an order.}
  hurried: {step: $:nap, seconds: 0.2, fallbacks: [broken, $:shout]}
  patient: {step: {tool: t_write}, seconds: 2}
  doomed: {parallel: [{tool: t_write}, {chain: [worker, broken]}]}
  in_python: $:in_python
  unruly: {parallel: [{step: $:leave, fallbacks: [$:shout]}, {step: $:stray, fallbacks: [$:shout]}]}
  binary: {chain: [$:encode, $:decode]}
  letter: {parallel: [{fill: "{{.}}"}, {fill: "Dear {name}"}]}
  risky: {step: $:slow_note, seconds: 0.1, fallbacks: [$:shout]}
  paying: {orchestrate: plain, specialists: {pay: $:slow_note}, seconds: 0.1}
  noting: $:note
  greedy: {chain: [$:words, {each: worker}]}
limits: {model_calls: 10}
"""


@pytest.fixture(scope="module")
def gateway(launch_once):
    return launch_once(yaml.safe_load(CONFIG.replace("$", STEPS)))


@pytest.mark.parametrize(
    ("flow", "query", "output"),
    [
        ("named", "hi there", {"loud": "HI THERE", "size": 8}),
        ("sizes", "a bcd ef", [1, 3, 2]),
        ("growing", "abc", 24),
        ("diamond", "abc", "ABC 6 abc"),
        ("sum_up", {"item": "tea", "count": 2}, 6),
        ("hurried", "late", "LATE"),
        ("unruly", "exit", ["EXIT", "EXIT"]),
        ("unruly", "stop", ["STOP", "STOP"]),
        ("binary", "héllo???", "héllo???"),
        ("letter", {"name": "Al"}, ["{.}", "Dear Al"]),
    ],
)
def test_operators_give_their_output(gateway, flow, query, output):
    assert gateway.output(flow, query) == output


def test_the_last_step_streams_as_the_answer_and_is_stored_once(gateway, mind, chat):
    mind({"Work hard.": lambda asked: say(f"I heard {asked.text} again", pace=0.06)})
    stream = gateway.ask("you", chat, agent="spoken")
    assert (stream.text, len(stream.of("text_delta")) > 1) == ("I heard YOU again", True)
    assert [event["step"] for event in stream.of("step_finished")] == ["spoken/shout", "spoken/worker"]
    assert [message["content"] for message in gateway.messages(chat)] == ["you", "I heard YOU again"]


def test_an_agent_in_a_flow_sees_the_files_and_the_earlier_turns(gateway, model, chat, line):
    gateway.ask(f"Remember {line}", chat)
    gateway.output("both", "And this?", chat, files=[{"name": "a.png", "media_type": "image/png", "data": PIXEL}])
    sent = json.dumps(model.requests[-1])
    assert (line in sent, PIXEL in sent) == (True, True)


@pytest.mark.parametrize(("case", "output"), [("loud", "HI"), ("true", 2), ("otherwise", "No case for hi")])
def test_an_agent_is_held_to_the_cases_of_a_branch(gateway, mind, case, output):
    mind({"Sort it.": [form(response="unheard of"), form(response=case)]})
    assert gateway.output("sorted", "hi") == output


def test_a_loop_that_never_passes_fails(gateway):
    assert "did not pass its test in 3 rounds" in gateway.ask("a", agent="growing").last["error"]["detail"]


def test_a_gate_is_approved_edited_or_denied(gateway, line):
    stream = gateway.send(line, agent="send")
    request = stream.until("approval_required")
    assert (request["message"], request["arguments"]) == ("Send it?", {"value": line})
    assert gateway.decide(request, arguments={"value": 5}).status_code == 422
    gateway.decide(request, arguments={"value": f"{line}!"})
    assert (stream.finish().last["output"], gateway.effects(line)) == (f"did {line}!", 0)
    for flow, ending in [("send", {"status": "failed"}), ("maybe", {"output": f"Kept {line}: Too rude."})]:
        stream = gateway.send(line, agent=flow)
        gateway.decide(stream.until("approval_required"), "deny", feedback="Too rude.")
        assert stream.finish().last.items() >= ending.items()
    assert gateway.effects(line) == 0
    assert gateway.send("a b", agent="in_python").approving(gateway).last["output"] == "A-B"


def test_a_flow_is_a_tool_with_its_own_types(gateway, model):
    assert gateway.use("narthex_ask_sum_up", {"task": {"item": "tea", "count": 5}})["content"] == "15"
    assert "count" in gateway.use("narthex_ask_sum_up", {"task": {"item": "tea"}})["content"]
    assert "Prices an order." in json.dumps(model.requests[-1]["tools"])


@pytest.mark.parametrize(("query", "said"), [("tea", "takes JSON"), ('{"item": "tea", "count": "x"}', "count")])
def test_input_of_the_wrong_type_is_refused_before_a_run_begins(gateway, query, said):
    response = gateway.http.post("/stream", json={"query": query, "agent": "sum_up"})
    assert (response.status_code, said in response.json()["detail"]) == (422, True)


def test_waiting_for_a_person_takes_none_of_a_steps_time(gateway, line):
    gateway.use("t_read", {})  # or the step's time would go on the server's start
    stream = gateway.send(line, agent="patient")
    request = stream.until("approval_required")
    time.sleep(2.1)
    gateway.decide(request)
    assert stream.finish().last["output"] == f"did {line}"


def test_a_failed_branch_withdraws_the_requests_of_the_others(gateway, line):
    stream = gateway.ask(script(say("slow and steady", pace=0.1)), agent="doomed")
    assert (stream.last["error"]["code"], stream.of("approval_resolved")[0]["decision"]) == ("model_error", "withdrawn")
    assert sorted(e["step"] for e in stream.of("step_started")) == sorted(e["step"] for e in stream.of("step_finished"))


def test_steps_share_one_budget_and_one_cancel(gateway, model, line):
    assert gateway.ask("x " * 11, agent="greedy").last["error"]["code"] == "limit_reached"
    stream = gateway.send(script(say("one two", hold=line)), agent="both")
    stream.until("text_delta"), stream.until("text_delta")
    gateway.cancel(stream.run_id)
    model.holds[line].set()
    assert stream.finish().last["status"] == "cancelled"


def test_a_function_that_was_cut_off_is_not_run_again_unasked(gateway, line):
    (gateway.folder / "hold").touch()
    run_id = gateway.send(line, agent="noting").run_id
    eventually(lambda: gateway.effects(line))
    gateway.restart()
    (gateway.folder / "hold").unlink()
    stream = gateway.attach(run_id)
    request = stream.until("approval_required")
    assert "may already have taken effect" in request["message"]
    gateway.decide(request, "deny")
    assert (stream.finish().last["error"]["code"], gateway.effects(line)) == ("denied", 1)


@pytest.mark.parametrize(("flow", "tool"), [("risky", "shout"), ("paying", "slow_note")])
def test_what_follows_a_side_effect_that_overran_asks_first_and_only_once(gateway, mind, flow, tool):
    tasks = [{"id": "a", "task": "Pay.", "specialist": "pay"}]
    mind({"plan.plan": form(goal="Pay.", tasks=tasks), "plan.verify": form(feedback="No.", score=0.5)})
    before, stream = gateway.effects("slow"), gateway.send("Go.", agent=flow)
    request = stream.until("approval_required")
    assert (request["tool"], gateway.effects("slow")) == (tool, before + 1)
    gateway.decide(request, "deny")
    assert (len(stream.finish().of("approval_required")), gateway.effects("slow")) == (1, before + 1)


def test_a_run_keeps_the_flow_that_it_began_with(launch, line):
    gateway = launch({"flows": {"send": {"chain": [{"gate": "Sure?"}, {"tool": "t_allowed"}]}}})
    stream = gateway.send(line, agent="send")
    request = stream.until("approval_required")
    gateway.configure({"approvals": [{"tools": "t_allowed", "rule": "allow"}]})
    gateway.restart().decide(request)
    assert gateway.attach(stream.run_id).finish().last["output"] == f"did {line}"


@pytest.mark.parametrize(
    ("flows", "said"),
    [
        (
            "a: {chain: [b]}\n  b:\n    parallel:\n      - a",
            "line 5: flows.b.parallel.0: there is a cycle: a -> b -> a",
        ),
        ("a:\n    chain:\n      - writer\n      - critc", "line 5: flows.a.chain.1: no agent or flow 'critc'. Did you"),
        ("a: {chian: [writer]}", "line 2: flows.a: no operator among its keys. Did you mean 'chain'"),
        ("a: [writer, critic]", "write {chain: [...]}"),
        ("a: {loop: writer}", "flows.a.until: Field required"),
        ("a: {each: writer, at_onec: 2}", "takes no key 'at_onec'. Did you mean 'at_once'"),
        ("a:\n    chain:\n      - writer\n      - $:double", "line 5: flows.a.chain.1: 'double' takes a number but is"),
        ("a: {chain: [$:words, {each: $:double}]}", "flows.a.chain.1.each: 'double' takes a number but is given text"),
        ("a: {chain: [{parallel: {item: writer}}, $:total]}", "needs the field 'count'"),
        ("a: {chain: [{parallel: {one: writer}}, {pick: once}]}", "the input has no 'once'. Did you mean 'one'"),
        ("a: {step: $:length, output: {type: string}}", "flows.a.output: it takes text but is given a number"),
        ("a: {graph: {x: writer, y: writer}, after: {x: y, y: x}}", "there is a cycle: x -> y -> x"),
        ("a: {graph: {x: writer}, after: {x: z}}", "'x' comes after 'z', which is not there"),
        ("a: {debate: [writer, critic], vote: weighted, weights: [1]}", "one for each debater"),
        ("a: {tool: nowhere_write}", "no tool 'nowhere_write'"),
        ("a: {chain: [{debate: [writer, critic]}, {pick: anser}]}", "Did you mean 'answer'"),
        ("a: {chain: [{parallel: {no: writer}}, {pick: nay}]}", "Known: no."),
        ("a: $:absent", "has no 'absent'"),
        ("a: {chain: [etl]}", "has no `workspace`"),
        ("a: writer\norchestrator:\n  routes:\n    - {match: x, to: b}", "line 5: orchestrator.routes.0.to: no agent"),
        ("a: writer\norchestrator: {routes: [{match: '(', to: a}]}", "not an RE2 expression"),
        ("a: writer\nagents: {b: {delegates: asistant}}", "line 3: agents.b.delegates.0: no agent or flow 'asistant'"),
        ("a: {chain: [b]}\nagents: {b: {delegates: a}}", "there is a cycle: b -> a -> b"),
        ("a: &a {chain: [*a]}", "narthex.yaml"),
    ],
)
@pytest.mark.anyio
async def test_a_faulty_flow_is_refused_with_its_place(tmp_path, flows, said):
    (tmp_path / "narthex.yaml").write_text(f"flows:\n  {flows}\n".replace("$", STEPS))
    with pytest.raises(ConfigError) as refusal:
        await Library(Settings(config_dir=tmp_path, data_dir=tmp_path), Redactor(), serving=False).reload()
    assert said in str(refusal.value)


def random_flow(rng, depth):
    """A flow from text to text, and the function that it should compute."""
    kind = rng.choice(["chain", "parallel", "each", "graph", "branch", "gate"] if depth else ["fill", "tool"])
    if kind in ("fill", "tool"):
        mark = rng.choice("abc")
        return [({"fill": f"{{.}} {mark}"}, lambda x: f"{x} {mark}"), ({"tool": "t_write"}, lambda x: f"did {x}")][
            kind == "tool"
        ]
    (one, f), (two, g) = (random_flow(rng, rng.randrange(depth)) for _ in range(2))
    both = {"chain": [{"parallel": [one, two]}, {"join": "+"}]}, lambda x: f"{f(x)}+{g(x)}"
    graph = {"graph": {"a": one, "b": two, "c": {"fill": "{b}/{a}"}}, "after": {"c": ["a", "b"]}}
    return {
        "chain": ({"chain": [one, two]}, lambda x: g(f(x))),
        "parallel": both,
        "each": ({"chain": [{"parallel": [one, one]}, {"each": two}, {"join": ","}]}, lambda x: f"{g(f(x))},{g(f(x))}"),
        "graph": (graph, lambda x: f"{g(x)}/{f(x)}"),
        "branch": ({"branch": {"fill": "no"}, "cases": {"yes": one, "no": two}}, g),
        "gate": ({"chain": [{"gate": "Go on?"}, one]}, f),
    }[kind]


def test_any_composition_computes_what_it_says_though_unloaded_at_each_pause(launch):
    made = {f"seed{seed}": random_flow(random.Random(seed), 4) for seed in range(15)}
    gateway = launch(
        {"flows": {name: flow for name, (flow, _) in made.items()}}, env={"NARTHEX_UNLOAD_SECONDS": "0.001"}
    )
    for name, (_, computes) in made.items():
        stream, rng = gateway.send(word := unique(), agent=name), random.Random(name)
        while stream.until("run_waiting", "run_finished")["type"] == "run_waiting":
            gateway.decide({"request_id": rng.choice(stream.last["request_ids"])})
        assert stream.last["output"] == computes(word), stream.last
        done = (gateway.folder / "effects").read_text().splitlines() if stream.of("tool_call") else []
        assert sum(word in effect for effect in done) == len(stream.of("tool_call"))
        started = [event["step"] for event in stream.of("step_started")]
        assert sorted(set(started)) == sorted(event["step"] for event in stream.of("step_finished")) == sorted(started)
