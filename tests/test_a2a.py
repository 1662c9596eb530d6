import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import pytest
from a2a import types as a2a
from a2a.compat.v0_3 import types as legacy
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from app.tools.screening import is_public, screened_session
from tests.support.clients import soon
from tests.support.gateway import unique
from tests.support.model import call, say, script

pytestmark = pytest.mark.anyio

State = a2a.TaskState


@pytest.fixture
async def client(connect, gateway):
    return await connect("a2a", gateway)


@pytest.fixture
def webhook():
    """Its `statuses` are given first, and then 200."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.heard.append((body, self.headers))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.send_header("location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.heard, server.statuses, server.url = [], [], f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def writing(*lines):
    return {"text": script(*(call(("t_write", {"line": line})) for line in lines))}


def test_the_card_is_open_and_serves_both_versions(gateway):
    response = gateway.http.get("/.well-known/agent-card.json", headers={"authorization": ""})
    card = legacy.AgentCard.model_validate(response.json())
    assert (card.url, {"assistant", "worker"} <= {skill.id for skill in card.skills}) == (f"{gateway.url}/a2a", True)
    assert gateway.http.get(response.url, headers={"if-none-match": response.headers["etag"]}).status_code == 304
    assert "url" not in gateway.http.get(response.url, headers={"a2a-version": "1.0"}).json()


async def test_a_repeated_message_starts_one_run(client, gateway, line):
    client.chat, part, tasks = "", {"text": script(call(("t_allowed", {"line": line})))}, set()
    for _ in range(2):
        assert (await client.post(part, messageId=line)).text == f"did {line}"
        tasks.add(client.run_id)
    assert (len(tasks), gateway.effects(line)) == (1, 1)


async def test_a_reply_in_words_decides_only_what_was_shown(client, gateway):
    one, two, three = lines = unique(), unique(), unique()
    await client.post(writing(*lines))
    for unclear in ("Yes, but with another line", "ok?", "No problem, go ahead"):
        with pytest.raises(errors.InvalidParamsError, match="Reply 'approve'"):
            await client.post({"text": unclear}, taskId=client.run_id)
    for _ in range(2):  # the repeat must not approve the next call
        second = await client.post({"text": "Yes!"}, taskId=client.run_id, messageId="reply")
    gateway.decide({"request_id": second.request})
    await soon(lambda: gateway.effects(two) and gateway.requests(client.run_id))
    with pytest.raises(errors.InvalidParamsError, match="which request"):
        await client.post({"text": "approve"}, taskId=client.run_id)
    (last,) = gateway.requests(client.run_id)
    assert (
        "They said: too late"
        in (await client.post({"text": f"No, too late {last['request_id']}"}, taskId=client.run_id)).text
    )
    assert [gateway.effects(line) for line in (one, two, three)] == [1, 1, 0]


async def test_a_late_denial_is_refused_beside_a_timely_one(client, gateway):
    await client.post({"text": script(call(*(("t_write", {"line": unique()}) for _ in range(2))))})
    requests = gateway.requests(client.run_id)
    gateway.decide(requests[0])
    denials = [{"data": {"request_id": request["request_id"], "decision": "deny"}} for request in requests]
    with pytest.raises(errors.UnsupportedOperationError, match="decided otherwise"):
        await client.post(*denials, taskId=client.run_id)
    assert gateway.requests(client.run_id) == requests[1:]


async def test_a_message_to_a_working_task_steers_it_and_decides_nothing(client, gateway, model, line):
    writes = {"text": script(call(("t_write", {"line": line})))}
    await client.send(script(call(("t_write", {"line": "first"})), say("Half of it", hold=line)))
    client.begin(client.decide())
    await soon(lambda: gateway.status(client.run_id) == "running")
    for id, part in [("no", {"text": "No, use Porto"}), ("ok", {"text": "ok"}), ("write", writes)]:
        message = {"messageId": id, "role": "ROLE_USER", "taskId": client.run_id, "parts": [part]}
        body = {"message": message, "configuration": {"returnImmediately": True}}
        gateway.http.post("/a2a/message:send", json=body, headers={"a2a-version": "1.0"}).raise_for_status()
    model.holds[line].set()
    (request,) = await soon(lambda: gateway.requests(client.run_id))
    assert "No, use Porto" in [message["content"] for message in gateway.messages(client.chat)]
    assert (await client.post({"text": "ok"}, taskId=client.run_id, messageId="ok")).request == request["request_id"]
    gateway.decide(request, "deny")
    with pytest.raises(errors.UnsupportedOperationError, match="decided otherwise"):
        await client.post({"data": {"request_id": request["request_id"], "decision": "approve"}}, taskId=client.run_id)
    assert gateway.effects(line) == 0


async def test_a_skill_a_form_and_data_parts(client):
    await client.post({"data": {"n": 12}}, metadata={"agent": "pipeline"})
    with pytest.raises(errors.InvalidParamsError, match="factor"):
        await client.post({"data": {"factor": "two"}}, taskId=client.run_id)
    await client.post({"data": {"factor": 2}}, taskId=client.run_id)
    task = await client.sdk.get_task(a2a.GetTaskRequest(id=client.run_id))
    assert MessageToDict(task.artifacts[0].parts[0].data) == {"result": len('{"n":12}') * 2}
    assert [message.parts[0].text for message in task.history] == ['{"n":12}', "By how much?", '{"factor":2}']


async def test_a_steps_files_are_file_parts(client, gateway):
    await client.post({"text": "Draw."}, metadata={"agent": "drawing"})
    caption, picture = client.events[-2].artifact_update.artifact.parts
    assert (caption.text, picture.filename, picture.raw[:4]) == ("Here it is.", "dot.png", b"\x89PNG")
    assert gateway.messages(client.chat)[-1]["content"] == "Here it is.\n[dot.png, image/png]"


async def test_list(client):
    ids = []
    for part in ({"text": "one"}, {"text": "two"}, writing(unique())):
        await client.post(part)
        ids.insert(0, client.run_id)
    first = await client.sdk.list_tasks(a2a.ListTasksRequest(context_id=client.chat, page_size=2))
    rest = await client.sdk.list_tasks(a2a.ListTasksRequest(context_id=client.chat, page_token=first.next_page_token))
    assert ([task.id for task in (*first.tasks, *rest.tasks)], first.total_size, rest.next_page_token) == (ids, 3, "")
    for filter in (
        {"status": State.TASK_STATE_INPUT_REQUIRED},
        {"status_timestamp_after": first.tasks[0].status.timestamp},
    ):
        found = await client.sdk.list_tasks(a2a.ListTasksRequest(context_id=client.chat, **filter))
        assert [task.id for task in found.tasks] == ids[:1]


async def test_resubscribe_and_push_across_a_restart(launch, connect, model, webhook, line):
    gateway = launch(env={"NARTHEX_WEBHOOK_HOSTS": "127.0.0.1"})
    client, old = await connect("a2a", gateway), await connect("a2a-0.3", gateway)
    config = {"url": webhook.url, "token": "t", "authentication": {"scheme": "Bearer", "credentials": "secret"}}
    prompt = {"text": script(call(("t_write", {"line": line})), say("Half of it", hold=line))}
    webhook.statuses = [503]
    asked = await client.post(prompt, configuration={"taskPushNotificationConfig": config})
    await soon(lambda: len(webhook.heard) == 2)
    body, headers = webhook.heard[1]
    assert (body["task"]["status"]["state"], headers["authorization"], headers["x-a2a-notification-token"]) == (
        "TASK_STATE_INPUT_REQUIRED",
        "Bearer secret",
        "t",
    )
    gateway.decide({"request_id": asked.request})
    await soon(lambda: len(model.requests_for(prompt["text"])) == 2)
    gateway.restart()
    client.events = []
    client.begin(client.read(client.sdk.subscribe(a2a.SubscribeToTaskRequest(id=client.run_id))))
    await soon(
        lambda: client.events and client.events[0].task.status.state == State.TASK_STATE_WORKING and client.events[1:]
    )
    model.holds[line].set()
    assert (await client.next()).text == "Half of it"
    await soon(lambda: len(webhook.heard) == 3)
    assert webhook.heard[2][0]["task"]["artifacts"][0]["parts"] == [{"text": "Half of it"}]

    webhook.statuses = [307]
    await old.post({"text": "hi"}, configuration={"taskPushNotificationConfig": config})
    await soon(lambda: "was not told: 307" in gateway.log)
    assert [legacy.Task.model_validate(body).status.state for body, _ in webhook.heard[3:]] == ["completed"]


async def test_a_webhook_on_this_machine_is_refused(client, gateway, webhook):
    for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433"):
        config = {"url": webhook.url.replace("127.0.0.1", host)}
        with pytest.raises(errors.InvalidParamsError, match="NARTHEX_WEBHOOK_HOSTS"):
            await client.post({"text": "hi"}, configuration={"taskPushNotificationConfig": config})
    assert gateway.get("/runs", chat_id=client.chat)["items"] == []
    for url in (webhook.url, webhook.url.replace("127.0.0.1", "localhost")):  # as if it had resolved otherwise before
        async with screened_session(url, [], 5) as session:
            with pytest.raises(aiohttp.ClientError):
                await session.post(url, json={})
    assert webhook.heard == []
    assert [
        is_public(ip) for ip in ("10.0.0.1", "169.254.0.1", "100.64.0.1", "fe80::1%lo", "64:ff9b::a00:1", "1.1.1.1")
    ] == [False] * 5 + [True]


@pytest.mark.parametrize("kind", ["a2a", "a2a-rest", "a2a-0.3"])
async def test_bad_input(connect, gateway, kind):
    client = await connect(kind, gateway)
    await client.post({"text": "hi"})
    for parts, fields, error in [
        ([{"text": " "}], {}, errors.InvalidParamsError),
        ([{"url": "http://127.0.0.1:9/a.png"}], {}, errors.InvalidParamsError),
        ([{"raw": "iVBORw0KGgo=", "mediaType": "image/png"}], {}, errors.InvalidParamsError),
        ([{"text": "hi"}], {"metadata": {"agent": "(mcp)"}}, errors.InvalidParamsError),
        ([{"text": "hi"}], {"taskId": "unknown"}, errors.TaskNotFoundError),
        ([{"text": "hi"}], {"taskId": client.run_id}, errors.UnsupportedOperationError),
        ([{"text": "hi"}], {"taskId": client.run_id, "contextId": "other"}, errors.InvalidParamsError),
    ]:
        with pytest.raises(error):
            await client.post(*parts, **fields)
    with pytest.raises(errors.TaskNotCancelableError):
        await client.sdk.cancel_task(a2a.CancelTaskRequest(id=client.run_id))
