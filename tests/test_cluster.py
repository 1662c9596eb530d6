"""Replicas on real PostgreSQL and Temporal."""

import json
import random
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise

import httpx2
import pytest

from tests.conftest import program
from tests.support.gateway import NARTHEX, RULES, Gateway, eventually, unique
from tests.support.model import call, say, script
from tests.support.services import Postgres, Temporal

pytestmark = pytest.mark.cluster

WORDS = " ".join(f"w{n}" for n in range(40))
DELTAS = ("text_delta", "tool_call_delta")


@pytest.fixture(scope="module")
def servers(postgres):
    """This module's own, since it stops them."""
    program("temporal")
    with tempfile.TemporaryDirectory() as folder:
        yield (temporal := Temporal(Postgres(folder, durable=True).start()).start())
        temporal.stop()
        temporal.postgres.stop()


def replicas(model, folders, env, config=None, commands=("serve", "serve")):
    """They start together, on an empty database."""
    made = [Gateway(folders.mktemp("replica"), model, config, env=env, command=(NARTHEX, name)) for name in commands]
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Gateway.start, made))
        for one in made:
            eventually(lambda one=one: is_ready(one))
        yield made
    finally:
        for one in made:
            one.stop()
            print(one.log)


def is_ready(gateway):
    return gateway.http.get("/ready").status_code == 200


@pytest.fixture(scope="module")
def pair(servers, model, tmp_path_factory):
    config = {
        "budgets": [{"per": "owner", "calls": 5, "owners": "poor"}],
        "rate_limits": [{"runs": 2, "owners": "eager"}],
    }
    yield from replicas(model, tmp_path_factory, servers.variables(), config)


def effects(gateways, line):
    return sum(gateway.effects(line) for gateway in gateways)


def holder(gateways, line):
    """Of a run that has called a tool with this line."""
    return eventually(lambda: next((gateway for gateway in gateways if gateway.effects(line)), None))


def test_any_replica_starts_watches_decides_and_cancels(pair, model, line):
    for one, other in (pair, pair[::-1]):
        hold, chat = unique(), unique()
        stream = one.send(script(call(("t_write", {"line": line + chat})), say("a b", hold=hold)), chat)
        request = stream.until("approval_required")
        with ThreadPoolExecutor() as pool:
            assert sorted(pool.map(lambda gateway, r=request: gateway.decide(r).status_code, pair)) == [200, 409]
        stream.until("text_delta")
        assert other.attach(stream.run_id).until("text_delta")["text"] == "a "
        queued = [gateway.send(f"Message {n}", chat) for n, gateway in enumerate(pair)]
        assert other.cancel(stream.run_id).json()["status"] == stream.finish().last["status"] == "cancelled"
        assert [later.finish().last["status"] for later in queued] == ["completed"] * 2
        assert [message["content"] for message in other.messages(chat)][-5:] == [
            "a ",
            "Message 0",
            "ok",
            "Message 1",
            "ok",
        ]
        assert (effects(pair, line + chat), other.http.delete(f"/chats/{chat}").status_code) == (1, 200)
        model.holds[hold].set()


def test_events_too_long_for_a_notice_come_from_the_log(pair):
    for gateway in pair * 2:
        stream = gateway.ask(script(say(text := f"{'é' * 9000} {WORDS}", pace=0.002)))
        assert stream.text == stream.last["output"] == text


def test_budgets_rates_grants_and_reloads_hold_on_both(pair, line):
    poor, eager = (pair[0].member(name=name).token for name in ("poor", "eager"))
    with ThreadPoolExecutor(12) as pool:
        statuses = list(pool.map(lambda gateway: gateway.using(poor).ask("Hi").last["status"], pair * 6))
    assert statuses.count("completed") == 5
    answers = [gateway.using(eager).http.post("/stream", json={"query": "Hi"}) for gateway in pair * 2]
    assert ([answer.status_code for answer in answers], int(answers[2].headers["retry-after"]) > 1) == (
        [200, 200, 429, 429],
        True,
    )

    pair[0].approve("t_write", {"line": line}, remember={"scope": "owner"})
    assert [gateway.use("t_write", {"line": line})["status"] for gateway in pair * 2] == ["success"] * 4
    pair[1].http.delete(f"/api/grants/{pair[0].get('/api/grants')['items'][0]['id']}")
    for gateway in pair:
        gateway.configure({"approvals": [{"tools": "t_pid", "rule": "deny"}, *RULES]})
    pair[0].post("/mcp/reload")
    assert [gateway.use("t_pid")["status"] for gateway in pair * 2] == ["denied"] * 4
    eventually(lambda: pair[1].tools()["t_pid"]["rule"] == "deny")


def test_temporal_fires_a_schedule_once_and_is_told_no_content(pair, servers, line):
    made = pair[0].post("/api/schedules", name="n", cron="@yearly", query=script(call(("t_allowed", {"line": line}))))
    pair[0].sql("UPDATE schedules SET next_at = ?", time.time() + 1)
    pair[1].post("/api/schedules", name="Wakes the duty", cron="@yearly", query="Hi")
    eventually(
        lambda: [f["status"] for f in pair[1].get(f"/api/schedules/{made['id']}/history")["items"]] == ["completed"]
    )
    histories = servers.histories()
    assert (effects(pair, line), "serve_chat" in histories, line in histories) == (1, True, False)


def test_a_worker_that_was_only_paused_can_commit_nothing(pair, line):
    turn = script(call(("t_allowed", {"line": line, "seconds": 2})), call(("t_read", {"line": f"after {line}"})))
    pair[0].send(turn).close()
    run_id = pair[1].get("/runs")["items"][0]["id"]
    paused = holder(pair, line)
    paused.process.send_signal(signal.SIGSTOP)
    (other,) = set(pair) - {paused}
    try:
        whole = other.attach(run_id).finish()
    finally:
        paused.process.send_signal(signal.SIGCONT)
    assert [result["status"] for result in whole.of("tool_result")] == ["unknown", "success"]
    eventually(lambda: "another worker has taken" in paused.log)
    assert paused.attach(run_id).finish().of("tool_result") == whole.of("tool_result")
    assert (effects(pair, line), effects(pair, f"after {line}")) == (1, 1)


@pytest.mark.parametrize("server", ["postgres", "temporal"])
def test_an_outage_refuses_new_runs_and_loses_no_accepted_one(pair, servers, model, line, server):
    service, hold = servers.postgres if server == "postgres" else servers, unique()
    stream = pair[0].send(script(call(("t_read", {}), ("t_allowed", {"line": line}), hold=hold), say("Done.")))
    stream.until("tool_call_delta")
    service.stop()
    try:
        model.holds[hold].set()
        for gateway in pair:
            refused = gateway.http.post("/stream", json={"query": "Hi", "chat_id": line})
            assert (refused.status_code, server in refused.json()["detail"].lower()) == (503, True)
            eventually(lambda gateway=gateway: not is_ready(gateway))
            assert gateway.http.get("/health").status_code == 200
    finally:
        service.start()
    assert (stream.finish().last["output"], effects(pair, line)) == ("Done.", 1)
    for gateway in pair:
        eventually(lambda gateway=gateway: is_ready(gateway))
        assert (gateway.ask("Hi").text, gateway.http.get(f"/chats/{line}").status_code) == ("ok", 404)


def test_a_write_in_flight_outlasts_a_silence_of_temporal(pair, servers, line):
    stream = pair[0].send(script(call(("t_allowed", {"line": line, "seconds": 16}))))
    holder(pair, line)
    servers.process.send_signal(signal.SIGSTOP)
    time.sleep(12)  # after which the SDK cancels the activity
    servers.process.send_signal(signal.SIGCONT)
    assert ([result["status"] for result in stream.finish().of("tool_result")], stream.of("run_resumed")) == (
        ["success"],
        [],
    )
    for gateway in pair:
        eventually(lambda gateway=gateway: is_ready(gateway))


def test_a_lone_gateway_outlasts_its_database_unless_another_got_in(servers, launch, model, line):
    postgres, hold = servers.postgres, unique()
    env = postgres.variables() | {"NARTHEX_SECRET_KEY": unique() * 3}
    first = launch(env=env)
    stream = first.send(script(call(("t_read", {}), ("t_allowed", {"line": line}), hold=hold)))
    stream.until("tool_call_delta")
    postgres.stop()
    eventually(lambda: "can't be used" in first.log)
    assert (is_ready(first), first.http.post("/stream", json={"query": "Hi"}).status_code) == (False, 503)
    postgres.start()
    eventually(lambda: is_ready(first))

    first.process.send_signal(signal.SIGSTOP)
    postgres.stop()
    postgres.start()
    second = launch(env=env)
    model.holds[hold].set()
    assert second.attach(stream.run_id).finish().last["status"] == "completed"
    second.stop()
    first.process.send_signal(signal.SIGCONT)
    eventually(lambda: "Restart this one" in first.log)
    assert (is_ready(first), effects([first, second], line)) == (False, 1)


def test_a_worker_serves_no_clients_and_takes_over_from_a_replica_that_stops(servers, model, tmp_path_factory, line):
    env = servers.variables() | {"NARTHEX_DRAIN_SECONDS": "0.2"}
    for front, worker in replicas(model, tmp_path_factory, env, commands=("serve", "worker")):
        hold = unique()
        assert (worker.http.get("/chats").status_code, worker.http.get("/metrics").status_code) == (404, 200)
        streams = [
            front.send(script(call(("t_read", {}), ("t_allowed", {"line": f"{line}{n}"}), hold=hold))) for n in range(6)
        ]
        ids = [stream.until("tool_call_delta")["run_id"] for stream in streams]
        front.stop(signal.SIGTERM)
        model.holds[hold].set()
        eventually(lambda worker=worker: all(worker.effects(f"{line}{n}") == 1 for n in range(6)))
        front.start()
        assert [front.attach(id).finish().last["status"] for id in ids] == ["completed"] * 6


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"NARTHEX_DATABASE_URL": None}, "needs PostgreSQL"),
        ({"NARTHEX_TEMPORAL_ADDRESS": None}, "Another Narthex is using this database"),
        ({"NARTHEX_SECRET_KEY": None}, "same NARTHEX_TOKEN and NARTHEX_SECRET_KEY"),
        ({"NARTHEX_SECRET_KEY": "x" * 32}, "another secret key"),
        ({"NARTHEX_DATABASE_URL": "postgresql://me:hunter22@127.0.0.1:1/x"}, "Can't open postgresql://me:***@"),
    ],
)
def test_a_setup_that_would_split_is_refused(pair, launch, change, said):
    with pytest.raises(AssertionError) as refusal:
        launch(env=pair[0].env | change)
    assert (said in str(refusal.value), "Traceback" in str(refusal.value)) == (True, False)


class Patient:
    """A client that keeps trying, on any replica, as one behind a proxy would."""

    def __init__(self, gateways, number):
        self._gateways, self._choose = gateways, random.Random(number)
        self.line, self.events = f"effect {number}", []
        self._body = {"query": script(call(("t_write", {"line": self.line, "seconds": 0.2})), say(WORDS, pace=0.03))}

    def see_through(self):
        deadline = time.monotonic() + 120
        while not (self.events and self.events[-1]["type"] == "run_finished"):
            assert time.monotonic() < deadline, self.events
            with suppress(httpx2.TransportError):
                self._follow(self._choose.choice(self._gateways))
            time.sleep(0.1)
        return self

    def _follow(self, gateway):
        if self.events:
            self._approve(self.events[-1])
            asked = "GET", f"/runs/{self.events[0]['run_id']}/events"
            options = {"headers": {"last-event-id": self.events[-1]["id"]}}
        else:
            asked, options = ("POST", "/stream"), {"json": self._body, "headers": {"idempotency-key": self.line}}
        with gateway.http.stream(*asked, **options, timeout=3) as response:
            assert response.status_code in (200, 503), response.read()
            for line in response.iter_lines():
                if line.startswith("id: "):
                    id = line[4:]
                elif line.startswith("data: "):
                    self.events.append(json.loads(line[6:]) | {"id": id})
                    self._approve(self.events[-1])

    def _approve(self, event):
        if event["type"] == "run_waiting":
            verdict = {"request_id": event["request_ids"][0], "decision": "approve"}
            answer = self._choose.choice(self._gateways).http.post("/api/approve", json=verdict, timeout=3)
            assert answer.status_code in (200, 409, 503), answer.text


@pytest.mark.timeout(600)
def test_200_runs_outlast_kills_pauses_and_restarts(servers, model, tmp_path_factory):
    for pair in replicas(model, tmp_path_factory, servers.variables()):
        clients = [Patient(pair, number) for number in range(200)]
        with ThreadPoolExecutor(12) as pool:
            seen, faults = [pool.submit(client.see_through) for client in clients], {}
            for share, (name, fault) in enumerate(faults_of(*pair, servers.postgres).items(), start=1):
                eventually(lambda share=share, seen=seen: sum(one.done() for one in seen) >= share * 20, 120)
                faults[name] = time.time()
                fault()
            for one in seen:
                one.result()
        check(pair, clients, faults)


def faults_of(one, other, postgres):
    def kill(gateway):
        gateway.stop()
        time.sleep(6)  # so that it is the other replica which takes over
        gateway.start()

    def pause(gateway):
        gateway.process.send_signal(signal.SIGSTOP)
        time.sleep(13)
        gateway.process.send_signal(signal.SIGCONT)

    return {
        "kill": lambda: kill(one),
        "pause": lambda: pause(other),
        "database": lambda: (postgres.stop(), time.sleep(2), postgres.start()),
        "second kill": lambda: kill(other),
        "second pause": lambda: pause(one),
        "rolling restart": lambda: (one.restart(signal.SIGTERM), other.restart(signal.SIGTERM)),
    }


def check(pair, clients, faults):
    takeovers = {}
    for client in clients:
        events, ending = client.events, client.events[-1]
        (result,) = (event["status"] for event in events if event["type"] == "tool_result")
        assert (ending["status"], ending["output"]) == ("completed", WORDS)
        assert effects(pair, client.line) in {"success": [1], "unknown": [0, 1]}[result]

        places = [tuple(map(int, event["id"].split("-"))) for event in events]
        assert all(
            later == (attempt, number + 1) or (later[0] > attempt and later[1] == 1)
            for (attempt, number), later in pairwise([(0, 0), *places])
        )
        stored = pair[0].attach(ending["run_id"]).finish().events
        assert [e for e in events if e["type"] not in DELTAS] == [e for e in stored if e["type"] not in DELTAS]
        answer = pair[1].messages(ending["chat_id"])[-1]["id"]
        assert "".join(e["text"] for e in events if e["type"] == "text_delta" and e["message_id"] == answer) == WORDS

        for event in (event for event in events if event["type"] == "run_resumed"):
            name = [name for name, at in faults.items() if at < event["at"]][-1]
            takeovers[name] = max(takeovers.get(name, 0), event["at"] - faults[name])
    print("The slowest takeover after each fault, in seconds:", takeovers)
    assert len(pair[0].get("/runs", limit=1000)["items"]) == len(clients)
    assert takeovers.keys() & {"kill", "second kill"} and takeovers.keys() & {"pause", "second pause"}
    assert max(takeovers.values()) < 15
    assert pair[1].get("/api/audit/verify")["problem"] is None
