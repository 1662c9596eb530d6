"""Schedules, and the webhooks that tell of runs."""

import base64
import hmac
import json
import random
import time
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from app.team.timetable import next_time
from tests.support.gateway import eventually
from tests.support.model import call, script
from tests.support.site import Site

KEY = b"0123456789abcdef01234567"


def history(gateway, id):
    return gateway.get(f"/api/schedules/{id}/history")["items"]


def come_due(gateway, ago):
    """As if the gateway had been down since then."""
    gateway.stop()
    gateway.sql("UPDATE schedules SET next_at = ? WHERE NOT paused", due := round(time.time() - ago))
    gateway.start()
    eventually(lambda: not gateway.sql("SELECT 1 FROM schedules WHERE next_at = ?", due))
    return due


@pytest.mark.parametrize("zone", ["Europe/Lisbon", "America/New_York", "Australia/Lord_Howe", "America/Santiago"])
def test_a_daily_time_comes_once_on_each_day_of_a_year_whenever_it_is_asked_for(zone):
    choose = random.Random(zone)
    for cron in ("0 0 * * *", "30 1 * * *", "15 2 * * *", "30 23 * * *"):
        now, days = datetime(2026, 12, 31, 23, 59, tzinfo=ZoneInfo(zone)).timestamp(), Counter()
        for _ in range(365):
            days[datetime.fromtimestamp(due := next_time(cron, zone, now), ZoneInfo(zone)).date()] += 1
            now = due + choose.choice([0, 0.3, 1900, 3000, 3700])
        assert (len(days), max(days).isoformat()) == (365, "2027-12-31")


def test_missed_times_give_one_run_or_none_and_a_crash_gives_no_second(launch, line):
    query = script(call(("t_allowed", {"line": line})))
    written = {"cron": "@yearly", "query": query}
    gateway = launch({"schedules": {"late": written, "strict": written | {"missed": "skip"}}})
    ids = {one["name"]: one["id"] for one in gateway.get("/api/schedules")["items"]}
    due = come_due(gateway, 3 * 365 * 86_400)
    eventually(lambda: history(gateway, ids["late"])[0]["status"] == "completed")
    assert [firing["status"] for firing in history(gateway, ids["strict"])] == ["missed"]

    gateway.stop()  # between the run's start and the record of it
    gateway.sql("DELETE FROM firings")
    gateway.sql("UPDATE schedules SET next_at = ?", due)
    (firing,) = eventually(lambda: history(gateway.start() if gateway.process.poll() else gateway, ids["late"]))
    assert (firing["due_at"], len(gateway.get("/runs")["items"]), gateway.effects(line)) == (due, 1, 1)

    assert gateway.http.delete(f"/api/schedules/{ids['late']}").status_code == 409
    gateway.configure({"schedules": {"late": written | {"cron": "0 9 * * 1", "timezone": "Asia/Tokyo"}}})
    gateway.post("/mcp/reload")
    (left,) = gateway.get("/api/schedules")["items"]
    assert datetime.fromtimestamp(left["next_at"], ZoneInfo("Asia/Tokyo")).strftime("%a %H:%M") == "Mon 09:00"
    assert len(history(gateway, left["id"])) == 1


def test_a_schedule_fires_on_time_as_its_owner_and_never_over_its_last_run(launch, line):
    gateway = launch()
    owner = gateway.member()
    made = owner.post("/api/schedules", name="Note", cron="@yearly", query=script(call(("t_write", {"line": line}))))
    paused = owner.post("/api/schedules", name="Idle", cron="* * * * *", query="Hi")
    assert owner.http.patch(f"/api/schedules/{paused['id']}", json={"paused": True}).json()["next_at"] is None
    come_due(gateway, -4)
    (request,) = eventually(lambda: owner.get("/api/approvals")["items"])
    assert owner.get(f"/runs/{request['run_id']}")["created_at"] >= history(owner, made["id"])[0]["due_at"]
    come_due(gateway, -2)
    assert [firing["status"] for firing in history(owner, made["id"])] == ["skipped", "waiting"]
    assert history(owner, paused["id"]) == []


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"cron": "0 0 9 * * ?"}, "five fields"),
        ({"cron": "61 * * * *"}, "minute"),
        ({"cron": "0 0 30 2 *"}, "day-of-month"),
        ({"timezone": "Lisbon"}, "Europe/Lisbon"),
        ({"timezone": "../../etc/passwd"}, "Europe/Lisbon"),
        ({"agent": "asistant"}, "assistant"),
    ],
)
def test_a_wrong_schedule_is_refused(gateway, wrong, said):
    response = gateway.http.post("/api/schedules", json={"name": "n", "cron": "@daily", "query": "Hi"} | wrong)
    assert (response.is_client_error, said in response.json()["detail"]) == (True, True)


def test_an_agent_schedules_only_with_approval(gateway):
    owner, wanted = gateway.member(), {"name": "News", "cron": "0 9 1 1 *", "timezone": "Asia/Tokyo", "query": "News?"}
    assert "five fields" in owner.use("narthex_schedule", wanted | {"cron": "daily"})["content"]
    assert "09:00 JST" in owner.approve("narthex_schedule", wanted, remember={"scope": "owner"})["content"]
    assert owner.approve("narthex_schedule", wanted, decision="deny")["status"] == "denied"
    assert [one["source"] for one in owner.get("/api/schedules")["items"]] == ["agent"]


def test_webhooks_are_signed_retried_and_outlast_a_crash(launch, line):
    site = Site()
    site.answers["/all"] = [(500, {}, "")]
    hooks = [
        {"url": f"{site.url}/all", "secret": "${HOOK_SECRET}"},
        {"url": f"{site.url}/ends", "secret": KEY.decode(), "events": "run.finished"},
        {"url": f"{site.url}/others", "secret": KEY.decode(), "owners": "support"},
    ]
    gateway = launch({"webhooks": hooks}, env={"HOOK_SECRET": f"whsec_{base64.b64encode(KEY).decode()}"})
    request = gateway.send(script(call(("t_write", {"line": line})))).until("approval_required")
    eventually(lambda: site.at("/all"))
    gateway.stop()
    site.answers["/all"] = [(204, {}, "")]
    gateway.start().decide(request)
    eventually(lambda: site.at("/ends") and not gateway.sql("SELECT 1 FROM outbox"))
    for _, _, headers, body in site.heard:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        assert headers["webhook-signature"] == f"v1,{base64.b64encode(hmac.digest(KEY, signed, 'sha256')).decode()}"
        assert line.encode() not in body
    waiting, finished = {heard.headers["webhook-id"]: json.loads(heard.body) for heard in site.at("/all")}.values()
    assert waiting["data"]["requests"][0]["url"] == f"{gateway.url}/decide?request={request['request_id']}"
    assert (finished["type"], finished["data"]["status"], len(site.at("/all")) >= 3) == (
        "run.finished",
        "completed",
        True,
    )
    assert (len(site.at("/ends")), site.at("/others")) == (1, [])
