"""Each protocol's official client behind one interface, so that a scenario is written once.

Every action gives the next thing that the person would see: a request to decide, an answer, or an error.
"""

import asyncio
import re
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial

import acp
import httpx
import httpx2
import mcp
import mcp_types
import openai
from a2a import types as a2a
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from acp.http.client import create_http_stream
from acp.ws.client import create_websocket_stream
from google.protobuf.json_format import MessageToDict, ParseDict
from mcp.client.streamable_http import streamable_http_client

from tests.support.gateway import NARTHEX, TOKEN, clean_environment, unique

HEADERS = {"authorization": f"Bearer {TOKEN}"}


@dataclass
class Seen:
    text: str = ""
    request: object = None
    error: str | None = None


class Client:
    """`_send`, and the others that begin with an underscore, run in the background and report through `seen`."""

    def __init__(self, gateway, node=None, **options):
        self.gateway, self.node, self.options = gateway, node, options
        self.chat, self.seen, self.tasks = unique(), asyncio.Queue(), []
        self.asked = None

    async def __aenter__(self):
        ready = asyncio.get_running_loop().create_future()

        async def hold():
            async with AsyncExitStack() as stack:
                await self.open(stack)
                ready.set_result(None)
                await asyncio.Future()

        self.tasks.append(asyncio.create_task(hold()))
        await asyncio.wait([ready, *self.tasks], return_when=asyncio.FIRST_COMPLETED)
        return self if ready.done() else self.tasks[0].result()

    async def __aexit__(self, *_):
        for task in reversed(self.tasks):
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def open(self, stack):
        pass

    def begin(self, work):
        async def reporting():
            try:
                if seen := await work:
                    self.seen.put_nowait(seen)
            except Exception as error:
                self.seen.put_nowait(Seen(error=str(error) or repr(error)))

        self.tasks.append(asyncio.create_task(reporting()))

    async def next(self):
        seen = await asyncio.wait_for(self.seen.get(), 30)
        self.asked = seen.request
        return seen

    def start(self, text, image=None):
        self.begin(self._send(text, image))

    async def send(self, text, image=None):
        self.start(text, image)
        return await self.next()

    async def decide(self, approved=True, content=None):
        self.begin(self._decide(approved, content))
        return await self.next()

    async def resume(self):
        """After the request was decided elsewhere."""
        self.begin(self._resume())
        return await self.next()

    async def adopt(self, request):
        """Take up a request that another client, or an earlier connection, was shown."""
        self.chat, self.run_id, self.asked = request["chat_id"], request["run_id"], request["request_id"]

    async def _decide(self, approved, content):
        self.gateway.decide(
            {"request_id": self.asked}, "approve" if approved else "deny", content=content
        ).raise_for_status()
        return await self._resume()

    async def _resume(self):
        """A stream that is still open will bring the answer."""


class Stream(Client):
    async def _send(self, text, image):
        files = image and [{"name": "a.png", "media_type": "image/png", "data": image}]
        self.stream = await asyncio.to_thread(self.gateway.send, text, self.chat, files=files)
        return await self._resume()

    async def adopt(self, request):
        await super().adopt(request)
        self.stream = self.gateway.attach(self.run_id)
        self.stream.until("run_waiting")

    async def _resume(self):
        event = await asyncio.to_thread(self.stream.until, "run_waiting", "run_finished")
        text = "".join(delta["text"] for delta in self.stream.of("text_delta") if "/" not in delta["step"])
        return Seen(text, event.get("request_ids", [None])[0], (event.get("error") or {}).get("detail"))

    async def cancel(self):
        self.gateway.cancel(self.gateway.get("/runs", chat_id=self.chat)["items"][0]["id"])


class InNode(Client):
    async def open(self, stack):
        self.id, self.http = unique(), await stack.enter_async_context(httpx2.AsyncClient(timeout=30, trust_env=False))

    async def order(self, action, **fields):
        about = {
            "client": self.id,
            "url": self.gateway.url,
            "headers": self.gateway.headers,
            "chat": self.chat,
            **self.options,
        }
        result = (await self.http.post(self.node, json={"action": action, **about, **fields})).json()
        self.messages = result.pop("messages", None)
        return Seen(**result)

    async def _send(self, text, image):
        return await self.order("send", text=text, **({"image": image} if image else {}))

    async def _decide(self, approved, content):
        return await self.order("decide", request=self.asked, approved=approved, content=content)

    async def _resume(self):
        return await self.order("resume")

    async def cancel(self):
        """These clients only hang up. It is their next message that ends the run."""
        await self.order("stop")
        await self.next()
        await asyncio.sleep(0.1)
        await self.send("Never mind.")


class OpenAI(Client):
    async def open(self, stack):
        sdk = openai.AsyncOpenAI(base_url=f"{self.gateway.url}/v1", api_key=self.gateway.token)
        self.sdk, self.history, self.held = await stack.enter_async_context(sdk), [], False

    async def _send(self, text, image):
        picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}
        self.history.append({"role": "user", "content": [{"type": "text", "text": text}, picture] if image else text})
        return await self._complete()

    async def _complete(self):
        create = partial(self.sdk.chat.completions.create, model="assistant", messages=self.history, user=self.chat)
        if self.options["stream"]:
            text, self.held = "", True
            try:
                async with await create(stream=True) as chunks:
                    async for chunk in chunks:
                        text += (piece := chunk.choices[0].delta.content or "")
                        if link := re.search(r"/decide\?request=(\w+)", piece):
                            self.seen.put_nowait(Seen(text, link[1]))
            finally:
                self.held = False
        else:
            text = (await create()).choices[0].message.content
            if link := re.search(r"/decide\?request=(\w+)", text):
                return Seen(text, link[1])
        self.history.append({"role": "assistant", "content": text})
        return Seen(text)

    async def adopt(self, request):
        self.asked = request["request_id"]

    async def _resume(self):
        return None if self.held else await self._complete()

    async def cancel(self):
        self.tasks[-1].cancel()


class Acp(Client):
    """It is the editor too."""

    async def open(self, stack):
        url, transport = f"{self.gateway.url}/acp", self.options["transport"]
        if transport == "stdio":
            env = clean_environment() | {"NARTHEX_URL": self.gateway.url, "NARTHEX_TOKEN": self.gateway.token}
            spawned = acp.spawn_agent_process(self, NARTHEX, "acp", env=env, use_unstable_protocol=True)
            self.agent, _ = await stack.enter_async_context(spawned)
        else:
            stream = (
                create_http_stream(url, headers=self.gateway.headers)
                if transport == "http"
                else await create_websocket_stream(f"ws{url[4:]}", headers=self.gateway.headers)
            )
            self.agent = acp.connect_to_agent(self, stream, use_unstable_protocol=True)
            stack.push_async_callback(self.agent.close)
        able = {"elicitation": {"form": {}}} if self.options.get("forms", True) else {}
        await self.agent.initialize(1, acp.schema.ClientCapabilities.model_validate(able))
        self.session = await self.agent.new_session(cwd="/project", mcp_servers=[])
        self.chat, self.updates, self.adopted = self.session.session_id, [], False

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    @property
    def text(self):
        return "".join(update.content.text for update in self.of("agent_message_chunk"))

    async def _answer(self, asked):
        self.answer = asyncio.get_running_loop().create_future()
        self.seen.put_nowait(Seen(self.text, asked))
        return await self.answer

    async def request_permission(self, session_id, tool_call, options, **_):
        kind = await self._answer(tool_call)
        chosen = next(option.option_id for option in options if option.kind == kind)
        return acp.schema.RequestPermissionResponse(
            outcome=acp.schema.AllowedOutcome(outcome="selected", option_id=chosen)
        )

    async def create_elicitation(self, message, mode, **_):
        return acp.schema.AcceptElicitationResponse(action="accept", content=await self._answer(message))

    async def _send(self, text, image):
        picture = [acp.schema.ImageContentBlock(type="image", data=image, mime_type="image/png")] if image else []
        return await self.prompt([acp.schema.TextContentBlock(type="text", text=text), *picture])

    async def prompt(self, blocks):
        self.updates = []
        self.stop_reason = (await self.agent.prompt(self.chat, blocks)).stop_reason
        await asyncio.sleep(0)
        return Seen(self.text)

    async def adopt(self, request):
        await super().adopt(request)
        self.adopted = True
        await self.agent.load_session(cwd="/project", session_id=self.chat, mcp_servers=[])
        assert (await self.next()).request

    async def _decide(self, approved, content):
        self.answer.set_result(content or ("allow_once" if approved else "reject_once"))
        if self.adopted:  # no prompt is open to say when the turn has ended
            self.updates = []
            await soon(lambda: self.text and self.text == self.gateway.get(f"/runs/{self.run_id}")["output"])
            return Seen(self.text)
        return None

    async def cancel(self):
        await self.agent.cancel(self.chat)
        await self.next()
        assert self.stop_reason == "cancelled"


class A2a(Client):
    async def open(self, stack):
        http = await stack.enter_async_context(
            httpx.AsyncClient(headers=self.gateway.headers, timeout=30, trust_env=False)
        )
        card = await A2ACardResolver(http, self.gateway.url).get_agent_card()
        binding, version = self.options["binding"], self.options["version"]
        way = next(
            w for w in card.supported_interfaces if (w.protocol_binding, w.protocol_version) == (binding, version)
        )
        card = a2a.AgentCard(supported_interfaces=[way], capabilities=card.capabilities)
        config = ClientConfig(
            self.options.get("streaming", True), httpx_client=http, supported_protocol_bindings=[binding]
        )
        self.sdk = ClientFactory(config).create(card)

    async def post(self, *parts, configuration=None, **fields):
        message = {"messageId": unique(), "role": "ROLE_USER", "contextId": self.chat, "parts": list(parts), **fields}
        request = ParseDict({"message": message, "configuration": configuration}, a2a.SendMessageRequest())
        return await self.read(self.sdk.send_message(request))

    async def read(self, stream):
        self.events, text, status = [], "", None
        async for event in stream:
            self.events.append(event)
            if event.HasField("task"):
                self.task, self.run_id, status = event.task, event.task.id, event.task.status
                text = "".join(part.text for artifact in event.task.artifacts for part in artifact.parts)
            elif event.HasField("status_update"):
                status = event.status_update.status
            else:
                update = event.artifact_update
                text = text * update.append + "".join(part.text for part in update.artifact.parts)
        self.status = status
        if status.state == a2a.TaskState.TASK_STATE_INPUT_REQUIRED:
            return Seen(text, MessageToDict(status.message.parts[1].data)["requests"][0]["request_id"])
        return Seen(
            text, error=status.message.parts[0].text if status.state == a2a.TaskState.TASK_STATE_FAILED else None
        )

    async def _send(self, text, image):
        return await self.post({"text": text}, *([{"raw": image, "mediaType": "image/png"}] if image else []))

    async def _decide(self, approved, content):
        given = {"request_id": self.asked, "decision": "approve" if approved else "deny", "content": content}
        return await self.post({"data": {key: value for key, value in given.items() if value}}, taskId=self.run_id)

    async def _resume(self):
        with suppress(Exception):  # it has ended
            return await self.read(self.sdk.subscribe(a2a.SubscribeToTaskRequest(id=self.run_id)))
        task = await self.sdk.get_task(a2a.GetTaskRequest(id=self.run_id))
        return Seen(task.artifacts[0].parts[0].text)

    async def cancel(self):
        (run,) = self.gateway.get("/runs", chat_id=self.chat)["items"]
        assert (
            await self.sdk.cancel_task(a2a.CancelTaskRequest(id=run["id"]))
        ).status.state == a2a.TaskState.TASK_STATE_CANCELED


class Mcp(Client):
    async def open(self, stack):
        http = await stack.enter_async_context(
            httpx2.AsyncClient(headers=self.gateway.headers, timeout=30, trust_env=False)
        )
        transport = streamable_http_client(f"{self.gateway.url}/mcp", http_client=http)
        self.notices, self.answer = [], None
        callbacks = {"elicitation_callback": self._elicit} if self.options.get("elicits", True) else {}
        callbacks |= self.options.get("callbacks", {})
        client = mcp.Client(transport, mode=self.options["mode"], message_handler=self._notice, cache=None, **callbacks)
        self.sdk = await stack.enter_async_context(client)

    async def _notice(self, message):
        self.notices.append(message)

    async def _elicit(self, context, params):
        self.answer = asyncio.get_running_loop().create_future()
        self.seen.put_nowait(Seen(request=params))
        return await self.answer

    async def call(self, name, arguments, **options):
        self.result = await self.sdk.call_tool(name, arguments, **options)
        text, facts = self.result.content[0].text, self.result.structured_content or {}
        self.run_id = facts.get("run_id")
        if facts.get("status") == "waiting":
            return Seen(text, facts["request_ids"][0])
        return Seen(error=text) if self.result.is_error else Seen(text)

    async def _send(self, text, image):
        files = image and [{"name": "a.png", "media_type": "image/png", "data": image}]
        return await self.call("assistant", {"query": text, "chat_id": self.chat, "files": files})

    async def adopt(self, request):
        await super().adopt(request)
        if self.options.get("elicits", True):
            self.begin(self.call("narthex_result", {"run_id": self.run_id}))
            assert (await self.next()).request

    async def _decide(self, approved, content):
        if not self.answer:
            return await super()._decide(approved, content)
        self.answer.set_result(
            mcp_types.ElicitResult(action="accept" if approved else "decline", content=content or {})
        )
        return None

    async def _resume(self):
        if not self.answer:
            return await self.call("narthex_result", {"run_id": self.run_id})
        if self.options["mode"] == "auto":  # the dialog stays open until the person dismisses it
            self.answer.set_result(mcp_types.ElicitResult(action="cancel"))
        return None

    async def cancel(self):
        self.tasks[-1].cancel()


async def soon(check, seconds=30):
    async with asyncio.timeout(seconds):
        while not (result := check()):
            await asyncio.sleep(0.02)
    return result


CLIENTS = {
    "stream": Stream,
    "ag-ui": partial(InNode, kind="ag-ui"),
    "useChat": partial(InNode, kind="useChat"),
    "openai": partial(OpenAI, stream=True),
    "openai-unstreamed": partial(OpenAI, stream=False),
    "acp": partial(Acp, transport="ws"),
    "acp-http": partial(Acp, transport="http"),
    "acp-stdio": partial(Acp, transport="stdio"),
    "a2a": partial(A2a, binding="JSONRPC", version="1.0"),
    "a2a-rest": partial(A2a, binding="HTTP+JSON", version="1.0", streaming=False),
    "a2a-0.3": partial(A2a, binding="JSONRPC", version="0.3", streaming=False),
    "a2a-0.3-rest": partial(A2a, binding="HTTP+JSON", version="0.3"),
    "mcp": partial(Mcp, mode="auto"),
    "mcp-handshake": partial(Mcp, mode="legacy"),
    "mcp-no-elicitation": partial(Mcp, mode="auto", elicits=False),
}
