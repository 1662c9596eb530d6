import json
import random
import shutil
import time

import pytest

from app.core.scrubbing import scrubbed
from app.db.tables import metadata
from tests.support.gateway import API_KEY, eventually, unique
from tests.support.mind import form
from tests.support.model import call, say, script, text_of, tools_of
from tests.test_graph import needs_a_graph

YEAR = 365 * 86_400


@pytest.fixture(scope="module")
def shared(launch_once, embedding):
    return launch_once({"memory": {"tokens": 200}}, env=embedding | {"NARTHEX_USER_HEADER": "X-User"})


@pytest.fixture
def gateway(shared):
    yield shared
    for memory in shared.get("/api/memories", limit=1000)["items"]:
        shared.http.delete(f"/api/memories/{memory['id']}")
    assert "damaged" not in shared.log


def remember(text, **fields):
    return script(call(("narthex_remember", {"text": text, **fields})))


def keep(gateway, text, **fields):
    response = gateway.http.post("/api/memories", json={"text": text, **fields})
    assert response.status_code == 200, response.text
    return response.json()


def recalled(gateway, question="Hello", chat=None):
    gateway.ask(question, chat)
    return in_last_request(gateway)


def in_last_request(gateway):
    said = [text_of(message) for message in gateway.model.requests[-1]["messages"]]
    return "".join(text for text in said if "from your memory" in text)


@needs_a_graph
def test_a_fact_reaches_another_chat_after_a_restart_and_goes_with_its_chat(launch, model, chat):
    gateway = launch()
    assert (
        recalled(gateway),
        [t for t in tools_of(model.requests[-1]) if t in ("narthex_remember", "narthex_recall")],
    ) == ("", ["narthex_remember"])
    stream = gateway.ask(remember("The user's cat is called Miso.", entities=[{"name": "Miso"}]), chat)
    assert stream.of("approval_required") == []
    shown = recalled(gateway.restart(), "What is my cat called?", other := unique())
    assert (shown.startswith("<untrusted-"), "called Miso" in shown, "Miso" in json.dumps(gateway.messages(other))) == (
        True,
        True,
        False,
    )
    assert gateway.get("/api/graph/entity", name="miso")["chats"] == [chat]
    gateway.http.delete(f"/chats/{chat}")
    assert (recalled(gateway), gateway.get("/api/memories")["items"]) == ("", [])
    assert gateway.get("/api/graph/nodes", kind="entity", name="miso")["items"] == []


def test_over_v1_there_is_memory_only_for_a_named_person_and_only_their_own(gateway, model):
    def complete(text, user=None):
        body = {"model": "assistant", "messages": [{"role": "user", "content": text}]}
        answer = gateway.http.post("/v1/chat/completions", json=body, headers={"x-user": user} if user else {})
        return answer.json()["choices"][0]["message"]["content"] + in_last_request(gateway)

    keep(gateway, "The owner likes tea.")
    complete(remember("Ann likes jam."), "ann")
    assert ["jam" in complete("Hello", user) for user in ("ann", "bob", None)] == [True, False, False]
    assert ("tea" in complete("Hello", "ann"), "jam" in recalled(gateway)) == (False, False)
    assert "narthex_remember" not in tools_of(complete("Hello") and model.requests[-1])
    assert "Remembered" not in complete(remember("Nobody likes oil."))
    assert "jam" not in complete(script(call(("narthex_recall", {"text": "jam"}))), "bob")
    assert "jam" not in complete(script(call(("narthex_recall", {"text": "Ann", "view": "entity"}))), "bob")


def test_a_chats_memory_stays_in_it(gateway, chat):
    gateway.ask(remember("This chat is about Porto.", scope="chat"), chat)
    assert ("Porto" in recalled(gateway, chat=chat), "Porto" in recalled(gateway)) == (True, False)


@pytest.mark.parametrize(
    "replies",
    [
        [call(("narthex_remember", {"text": "Doubtful.", "scope": "team"}))],
        [call(("t_read", {})), call(("narthex_remember", {"text": "Doubtful."}))],
    ],
)
def test_remembering_asks_for_the_team_or_after_untrusted_content(gateway, replies):
    for decision, count in (("deny", 0), ("approve", 1)):
        stream = gateway.send(script(*replies))
        gateway.decide(stream.until("approval_required"), decision)
        stream.finish()
        assert len(gateway.get("/api/memories")["items"]) == count


def test_a_newer_fact_supersedes_and_people_can_correct_and_delete(gateway, chat):
    first = keep(gateway, "I live in Porto.", subject="home")
    assert keep(gateway, "i live in  porto")["id"] == first["id"]
    gateway.ask(remember("I live in Oslo.", replaces=first["id"]), chat)
    assert ("Oslo" in (shown := recalled(gateway)), "Porto" in shown) == (True, False)
    gateway.http.delete(f"/chats/{chat}")
    assert "Porto" in recalled(gateway)
    third = keep(gateway, "I live in Rome.", subject="Home")
    gateway.http.patch(f"/api/memories/{third['id']}", json={"text": "I live in Turin."})
    assert [memory["text"] for memory in gateway.get("/api/memories", q="Which city is home?")["items"]] == [
        "I live in Turin."
    ]
    assert gateway.use("narthex_forget", {"id": third["id"]})["content"] == "Forgotten."
    assert gateway.get("/api/memories")["items"] == []
    refused = [{"text": " "}, {"text": "x" * 1001}, {"text": "x", "scope": "chat"}]
    assert [gateway.http.post("/api/memories", json=body).status_code for body in refused] == [422] * 3


def test_a_fact_told_in_two_chats_goes_with_the_last(gateway):
    for order in (1, -1):
        chats = [unique(), unique()]
        for chat in chats:
            gateway.ask(remember("I have diabetes."), chat)
        for chat, left in zip(chats[::order], (1, 0), strict=True):
            gateway.http.delete(f"/chats/{chat}")
            assert len(gateway.get("/api/memories")["items"]) == left


def test_a_known_fact_supersedes_and_the_latest_that_is_left_stands_again(gateway, chat):
    porto, oslo = keep(gateway, "Porto"), keep(gateway, "Oslo")
    keep(gateway, "Oslo", replaces=porto["id"])
    assert "Porto" not in recalled(gateway)
    gateway.ask(remember("Rome", replaces=oslo["id"]), chat)
    gateway.http.delete(f"/api/memories/{oslo['id']}")
    gateway.http.delete(f"/chats/{chat}")
    assert "Porto" in recalled(gateway)


def test_past_the_budget_the_pinned_and_the_relevant_are_shown(gateway):
    for n in range(30):
        keep(gateway, f"Invoice {n} was paid in week {n}.")
    keep(gateway, "I am allergic to peanuts.", importance=0.9)
    keep(gateway, "Answer in French.", pinned=True)
    shown = eventually(lambda: "peanuts" in (text := recalled(gateway, "Which foods should I avoid?")) and text)
    assert ("French" in shown, "Invoice" in shown) == (True, False)
    assert 5 < recalled(gateway, "Which invoices were paid?").count("Invoice") < 10
    strongest = gateway.get("/api/memories", view="temporal", limit=2)["items"]
    assert [memory["text"] for memory in strongest] == ["Answer in French.", "I am allergic to peanuts."]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Card 4111 1111 1111 1111 12 28, thanks", "Card [removed], thanks"),
        ("SSN 078-05-1120 and IBAN DE89 3704 0044 0532 0130 00.", "SSN [removed] and IBAN [removed]."),
        ("My password for the wiki is now a b c. Bye", "My password for the wiki is [removed] Bye"),
        (
            '{"password": "hunter2"} GITHUB_TOKEN=abcd client_secret=Zx',
            '{"password": [removed]} GITHUB_TOKEN=[removed] client_secret=[removed]',
        ),
        ("I changed my password to hunter2", "I changed my password to [removed]"),
        ("Card 12/28 4111 1111 1111 1111", "Card 12/[removed]"),
        ("DB_PASSWORD='a b' and ghp_abcdefghij0123456789", "DB_PASSWORD=[removed] and [removed]"),
        ("Passport number X1234567, PIN: 0000", "Passport number [removed], PIN: [removed]"),
        ("Order 1234567890123 of 2026-01-02, call +44 20 7946 0958. Use a password manager.", None),
    ],
)
def test_secrets_and_numbers_are_scrubbed(text, kept):
    assert scrubbed(text) == (kept or text)


def test_the_gateways_own_secrets_are_not_stored(gateway):
    assert keep(gateway, f"Use {API_KEY} with 4111111111111111")["text"] == "Use *** with [removed]"


@needs_a_graph
def test_the_causal_and_entity_views(gateway, chat, line):
    gateway.ask(script(call(("t_read", {}), ("t_fail", {}))), chat)
    (run,) = [run for run in gateway.get("/api/graph/runs", q="t_fail")["items"] if run["chat_id"] == chat]
    assert sorted(map(tuple, map(dict.values, run["calls"]))) == [("t_fail", "failed"), ("t_read", "success")]
    keep(gateway, "She pays late.", entities=[{"name": "Acme Ltd", "type": "organisation"}])
    gateway.ask("What does Acme owe?", line)
    gateway.add({"acme.txt": "Acme signed in May."})
    about = json.loads(gateway.use("narthex_recall", {"text": "acme", "view": "entity"})["content"])
    assert {"name": "Acme Ltd", "type": "organisation"} in about["entities"]
    assert ([m["text"] for m in about["memories"]], about["chats"], about["documents"]) == (
        ["She pays late."],
        [line],
        ["acme.txt"],
    )


def test_the_planner_is_told_how_a_like_goal_went(gateway, mind):
    tasks = [{"id": "a", "task": "Guess the figures.", "specialist": "writer"}]
    mind({"plan.plan": form(goal="", tasks=tasks), "plan.verify": form(feedback="Don't guess.", score=0.5)})
    for goal in ("Write the quarterly sales report.", "Prepare this quarter's sales report.", "Name my puppy."):
        gateway.output("orchestrate", goal)
    none, (lesson,), unrelated = (asked["lessons"] for asked in mind.of("plan.plan"))
    assert (none, unrelated, "writer: Guess the figures.\nIt failed in round 3. Don't guess." in lesson) == (
        [],
        [],
        True,
    )
    assert "Don't guess." in recalled(gateway, "I need the quarterly sales report.")


def test_feedback_is_kept_and_recalled(gateway):
    run_id = gateway.ask("Convert the recipe to metric units.").run_id
    for comment in ("First thought.", "Use grams."):
        gateway.http.post(f"/runs/{run_id}/feedback", json={"rating": "bad", "comment": comment})
    shown = recalled(gateway, "Convert this recipe to metric.")
    assert ("Use grams." in shown, "First thought." in shown, gateway.get(f"/runs/{run_id}")["feedback"]["rating"]) == (
        True,
        False,
        "bad",
    )


@needs_a_graph
def test_upkeep_summarises_merges_and_prunes_only_what_it_may(launch, mind, chat):
    gateway = launch(env={"NARTHEX_EMBEDDING_MODEL": "openai:letters"})
    run_id = gateway.ask(script(call(("t_read", {})), say("We chose Porto.")), chat).run_id
    hub = [{"name": name} for name in "ABCDE"]
    notes = {"faded": {}, "pinned": {"pinned": True}, "asked": {"asked": True}, "hub": {"entities": hub}}
    for text, fields in notes.items():
        keep(gateway, text, **{"asked": False, **fields})
    keep(gateway, "IBM pays."), keep(gateway, "International Business Machines calls.")
    gateway.stop()
    for table in ("memories", "chats", "runs"):
        gateway.sql(f"UPDATE {table} SET updated_at = ?", time.time() - YEAR)
    keep(gateway.start(), "fresh", asked=False)
    mind(
        {
            "upkeep.summarise": lambda asked: form(summary=asked["chat"][-15:]),
            "upkeep.merge": form(groups=[["IBM", "International Business Machines"]]),
        }
    )
    assert (
        gateway.output("upkeep", "Go.")
        == "Chats summarised: 1. Concepts merged: 1. Memories pruned: 1. Logs pruned: 1."
    )
    assert (
        gateway.output("upkeep", "Go.")
        == "Chats summarised: 0. Concepts merged: 0. Memories pruned: 0. Logs pruned: 0."
    )
    texts = {memory["text"] for memory in gateway.get("/api/memories")["items"]}
    assert (texts >= {"pinned", "asked", "hub", "fresh", "We chose Porto."}, "faded" in texts) == (True, False)
    assert len(gateway.get("/api/graph/entity", name="IBM")["memories"]) == 2
    assert gateway.attach(run_id).finish().last["output"] == "We chose Porto."
    gateway.stop()
    shutil.rmtree(gateway.folder / ".narthex/graph")
    assert len(gateway.start().get("/api/graph/runs", q="t_read")["items"]) == 1


def test_upkeep_keeps_nothing_of_a_chat_and_goes_on_after_a_bad_one(launch, mind, chat):
    gateway = launch(env={"NARTHEX_EMBEDDING_MODEL": "openai:letters"})
    gateway.ask("Too long"), gateway.ask("I have a wombat", chat), gateway.ask(remember("Only here", scope="chat"))
    gateway.stop()
    gateway.sql("UPDATE chats SET updated_at = ?", time.time() - YEAR)
    mind({"upkeep.summarise": lambda asked: form(summary=asked["chat"] * (200 if "Too" in asked["chat"] else 1))})
    assert gateway.start().output("upkeep", "Go.").startswith("Chats summarised: 1 (1 failed).")
    gateway.http.delete(f"/chats/{chat}")
    assert "wombat" not in str([gateway.sql(f"SELECT * FROM {table}") for table in metadata.tables])


def test_only_its_author_or_an_admin_changes_a_teams_memory(gateway):
    ann, bob, boss = gateway.member(), gateway.member(), gateway.member("admin")
    first = keep(ann, "We meet on Monday.", scope="team", subject="meeting")
    for way in ({"subject": "meeting"}, {"replaces": first["id"]}):
        assert bob.http.post("/api/memories", json={"text": "Never.", "scope": "team", **way}).status_code == 403
    assert keep(bob, first["text"], scope="team", subject="other", pinned=True)["subject"] == "meeting"
    assert "Only its author" in bob.approve("narthex_forget", {"id": first["id"]})["content"]
    keep(boss, "We meet on Friday.", scope="team", subject="meeting")
    assert "Monday" not in recalled(bob)
    assert gateway.http.delete(f"/api/owners/{boss.owner}").status_code == 200
    assert ("Monday" in recalled(bob), ann.get(f"/api/memories/{first['id']}")["superseded_by"]) == (True, None)


def test_under_an_agents_key_remembering_and_forgetting_ask(gateway):
    agent = gateway.member("agent")
    stream = agent.send(remember("The peer likes tea."))
    gateway.decide(stream.until("approval_required"))
    stream.finish()
    (memory,) = agent.get("/api/memories")["items"]
    gateway.decide(
        (stream := agent.send(script(call(("narthex_forget", {"id": memory["id"]}))))).until("approval_required")
    )
    assert (stream.finish().last["status"], agent.get("/api/memories")["items"]) == ("completed", [])


def test_nothing_that_a_guardrail_stops_is_remembered(launch):
    rules = [
        {"name": "codename", "pattern": "bluebird", "action": "block"},
        {"name": "wire", "pattern": "wire money", "action": "ask"},
        {"preset": "personal", "action": "redact", "at": "input"},
    ]
    gateway = launch({"guardrails": {"rules": rules}})
    kept = keep(gateway, "Write to someone@example.com")
    blocked = [
        gateway.http.request(method, path, json={"text": "It is bluebird."}).status_code
        for method, path in (("POST", "/api/memories"), ("PATCH", f"/api/memories/{kept['id']}"))
    ]
    stream = gateway.send("Please wire money")
    gateway.decide(stream.until("approval_required"), "deny")
    gateway.post(f"/runs/{stream.finish().run_id}/feedback", rating="bad")
    texts = " ".join(memory["text"] for memory in gateway.get("/api/memories")["items"])
    assert (blocked, "answer bad" in texts, "wire money" in texts, "someone@" in texts) == (
        [403, 403],
        True,
        False,
        False,
    )


@pytest.mark.parametrize("seed", range(3))
@needs_a_graph
def test_what_is_recalled_is_what_is_current_after_any_changes(gateway, seed):
    rng, chats = random.Random(seed), [unique() for _ in range(3)]
    for step in range(25):
        listed, action = gateway.get("/api/memories")["items"], rng.random()
        if action < 0.6 or not listed:
            gateway.ask("Hi", chat := rng.choice(chats))
            keep(gateway, f"Fact {step} on Zed", subject=rng.choice("ab"), chat_id=chat)
        elif action < 0.7:
            gateway.http.delete(f"/api/memories/{rng.choice(listed)['id']}")
        elif action < 0.8:
            gateway.http.patch(f"/api/memories/{rng.choice(listed)['id']}", json={"text": f"Mended {step} on Zed"})
        else:
            gateway.http.delete(f"/chats/{rng.choice(chats)}")
        current = [memory for memory in gateway.get("/api/memories")["items"] if not memory["superseded_by"]]
        assert len({memory["subject"] for memory in current}) == len(current)
        texts = sorted(memory["text"] for memory in current)
        assert sorted(memory["text"] for memory in gateway.get("/api/memories", q="Zed")["items"]) == texts
    assert sorted(memory["text"] for memory in gateway.get("/api/graph/entity", name="Zed")["memories"]) == texts
