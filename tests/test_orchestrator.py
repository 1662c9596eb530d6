import json

import pytest

from tests.support.gateway import eventually
from tests.support.mind import form
from tests.support.model import call, say, script

CONFIG = {
    "agents": {
        "billing": {"instructions": "You bill."},
        "broken": {"model": "openai-chat:broken"},
        "assistant": {"delegates": ["broken"]},
    },
    "specialists": {"poet": {"description": "Rhymes.", "role": "You rhyme.", "constraints": ["Scan."], "version": 2}},
    "orchestrator": {"routes": [{"match": r"^/bill\b|invoice \d+", "to": "billing"}], "at_once": 3},
}
PASS = form(feedback="Good.", score=0.7)


@pytest.fixture(scope="module")
def gateway(launch_once):
    return launch_once(CONFIG)


def task(id, specialist="writer", **fields):
    return {"id": id, "task": id, "specialist": specialist, **fields}


def plan(*tasks):
    return call(("narthex_plan", {"goal": "The goal.", "tasks": list(tasks)}))


def report_of(stream):
    return json.loads(next(event for event in stream.of("tool_result") if event["step"] == "assistant")["content"])


def tasks_in(stream, type):
    steps = (event["step"].split("/") for event in stream.of(type))
    return [step[-1] for step in steps if step[-2].startswith("round-")]


def test_a_route_takes_a_message_with_no_call_to_choose_it(gateway, mind, chat):
    mind({"You bill.": "Paid."})
    assert [gateway.output("assistant", query, chat) for query in ("Is INVOICE 7 paid?", "/billy")] == ["Paid.", "ok"]
    assert len(mind.asked) == 2
    assert [run["agent"] for run in gateway.get("/runs", chat_id=chat)["items"]] == ["assistant", "billing"]


def test_specialists_add_little_to_a_plain_question_and_need_their_tools(gateway, mind):
    gateway.ask("Hello")
    ((_, asked),) = mind.asked
    added = json.dumps(
        [t for t in asked.body["tools"] if t["function"]["name"] in ("narthex_plan", "narthex_hand_over")]
    )
    assert (len(added) < 2200, "# Role" in asked.system) == (True, False)
    assert [name for name in ("poet", "writer", "critic", "researcher", "programmer") if name in added] == [
        "poet",
        "writer",
        "critic",
    ]
    refusal = gateway.http.post("/stream", json={"query": "Go.", "agent": "go_programmer"})
    assert (refusal.status_code, "needs tools with the capability files" in refusal.text) == (404, True)
    mind({"# Role\nYou rhyme.\n\n# Constraints\n- Scan.": "Roses."})
    assert gateway.use("narthex_hand_over", {"specialist": "poet", "task": "Rhyme."})["content"] == "Roses."


def test_a_task_starts_when_its_own_dependencies_end_and_research_feeds_all_later_ones(gateway, mind, model, line):
    def work(asked):
        return say("slow work", hold=line) if asked["task"] == "slow" else f"did {asked['task']}"

    mind({"plan.task": work, "plan.verify": PASS})
    tasks = task("slow"), task("find", research=True), task("use", after=["find"]), task("end", after=["use"])
    stream = gateway.send(script(plan(*tasks), say("All done.")))
    while not stream.until("step_finished")["step"].endswith("/end"):
        pass
    model.holds[line].set()
    assert stream.finish().last["output"] == "All done."
    assert tasks_in(stream, "step_finished") == ["find", "use", "end", "slow"]
    assert mind.of("plan.task")[-1]["results"] == {"find": "did find", "use": "did use"}
    assert mind.calls == {None: 2, "plan.task": 4, "plan.verify": 1}


def test_no_more_than_the_cap_run_together_and_never_two_on_one_file(gateway, mind):
    mind({"plan.task": say("one two", pace=0.03), "plan.verify": PASS})
    files = {
        "a": ["src/App.py"],
        "b": ["./src\\app.py"],
        "c": ["src/*.py"],
        "d": ["docs/a.md"],
        "e": [],
        "f": [],
        "g": [],
    }
    stream = gateway.ask(script(plan(*(task(id, files=touched) for id, touched in files.items()))))
    running, most = set(), 0
    for event in stream.events:
        if event["type"] in ("step_started", "step_finished") and (id := event["step"].rpartition("/")[2]) in files:
            running ^= {id}
            most = max(most, len(running))
            assert len(running & {"a", "b", "c"}) <= 1
    assert (most, len(tasks_in(stream, "step_finished"))) == (3, 7)


@pytest.mark.parametrize(
    ("tasks", "reason"),
    [
        ([task("a", after=["b"]), task("b", after=["a"])], "there is a cycle"),
        ([task("a", after=["z"])], "'z', which is not there"),
        ([task("a"), task("a")], "2 tasks have the id 'a'"),
        ([task("a", "writter")], "Did you mean 'writer'"),
        ([task("a", fallbacks=["programmer"])], "'programmer', who is no specialist"),
        ([task("a/b")], "tasks.0.id"),
        ([task("a", files=["../x"])], "from the top of the workspace"),
        ([], "tasks"),
    ],
)
def test_an_invalid_plan_goes_back_with_the_reason(gateway, mind, tasks, reason):
    mind({"plan.verify": PASS})
    stream = gateway.ask(script(plan(*tasks), plan(task("good"))))
    assert reason in stream.of("tool_result")[0]["content"]
    assert tasks_in(stream, "step_started") == ["good"]


def test_a_middling_score_redoes_the_faulty_tasks_with_their_history(gateway, mind, line):
    def work(asked):
        if asked["task"] == "send" and "history" not in asked.brief:
            return [call(("t_allowed", {"line": line})), "first try"]
        return "fine"

    def verify(asked):
        return form(feedback="Be kinder.", score=0.4, redo=["send"]) if "first try" in asked.text else PASS

    mind({"plan.task": work, "plan.verify": verify})
    stream = gateway.ask(script(plan(task("other"), task("send", "generalist"), task("log", after=["send"]))))
    assert tasks_in(stream, "step_started")[3:] == ["send", "log"]
    (history,) = mind.of("plan.task")[-2]["history"]
    assert history == {
        "output": "first try",
        "calls": [f't_allowed {{"line":"{line}"}}: success'],
        "feedback": "Be kinder.",
    }
    assert (report_of(stream)["passed"], "did not pass" in stream.last["output"]) == (True, False)


def test_a_low_score_plans_again_and_an_answer_that_never_passed_says_so(gateway, mind, chat):
    mind({"plan.verify": form(feedback="Wrong way.", score=0.39), "plan.plan": form(goal="x", tasks=[task("anew")])})
    stream = gateway.ask(script(plan(task("first")), say("Perfect!")), chat)
    assert tasks_in(stream, "step_started") == ["first", "anew", "anew"]
    assert mind.of("plan.plan")[0]["before"]["round 1"]["feedback"] == "Wrong way."
    answer = "Perfect!\n\n[This work did not pass verification in 3 rounds. It scored 0.39: Wrong way.]"
    assert (stream.last["output"], gateway.messages(chat)[-1]["content"]) == (answer, answer)
    assert gateway.output("assistant", "Thanks.", chat) == "ok"


def test_work_is_kept_when_the_verifier_fails(gateway, mind):
    mind({"plan.task": "The work.", "plan.verify": say("", fail=[401] * 99)})
    stream = gateway.ask(script(plan(task("a"))))
    assert report_of(stream)["results"][0]["output"] == "The work."
    assert stream.last["output"].endswith("The verifier failed.]")


def test_a_task_that_fails_or_overruns_goes_to_its_fallbacks(launch, mind, model, line):
    gateway = launch(CONFIG | {"orchestrator": {"seconds": 2, "fallbacks": ["billing"]}})
    mind({"You rhyme.": say("never ends", hold=line), "You bill.": "Saved.", "plan.verify": PASS})
    (result,) = report_of(gateway.ask(script(plan(task("a", "broken", fallbacks=["poet"])))))["results"]
    model.holds[line].set()
    assert result["output"] == "Saved."
    assert [tried["error"][:16] for tried in result["failed_tries"]] == ["The model failed", "'poet' was stopp"]


def test_a_plan_goes_on_after_a_crash_with_its_files_still_held(launch, mind, line):
    gateway = launch()
    mind({"plan.task": lambda asked: [call(("t_write", {"line": line + asked["task"]})), "Done."], "plan.verify": PASS})
    tasks = task("a", "generalist", files=["f"]), task("b", "generalist", files=["f"]), task("c", "generalist")
    stream = gateway.send(script(plan(*tasks)))
    stream.until("run_waiting")
    requests = gateway.restart().requests(stream.run_id)
    assert sorted(request["arguments"]["line"] for request in requests) == [f"{line}a", f"{line}c"]
    for request in requests:
        gateway.decide(request)
    gateway.decide(eventually(lambda: gateway.requests(stream.run_id))[0])
    assert gateway.attach(stream.run_id).finish().last["status"] == "completed"
    assert ([gateway.effects(line + id) for id in "abc"], len(mind.asked)) == ([1, 1, 1], 9)


def test_the_orchestrator_runs_by_name(gateway, mind):
    plans = [form(goal="x", tasks=[task("a", "nobody")]), form(goal="x", tasks=[task("a", "poet")])]
    mind({"plan.plan": plans, "plan.task": "Roses.", "plan.verify": PASS, "plan.synthesize": lambda asked: asked.text})
    report = json.loads(gateway.output("orchestrate", "A poem."))
    assert (report["goal"], report["results"]) == ("A poem.", [{"id": "a", "task": "a", "output": "Roses."}])
    assert mind.calls == {"plan.plan": 2, "plan.task": 1, "plan.verify": 1, "plan.synthesize": 1}
