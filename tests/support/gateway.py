"""A real gateway process in its own folder, and a client for it."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from copy import copy
from pathlib import Path
from uuid import uuid4

import httpx2
import psycopg
import yaml

from tests.support.model import call, script

TOKEN = "token-for-tests-0123456789"
API_KEY = "sk-not-a-real-key-0123456789"
NARTHEX = str(Path(sys.executable).parent / "narthex")
STDIO_SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("stdio_server.py"))]}
RULES = [
    {"tools": "t_allowed", "rule": "allow"},
    {"tools": "t_crash", "rule": "allow"},
    {"tools": "t_idempotent", "rule": "allow", "idempotent": True},
    {"tools": "t_forbid*", "rule": "deny"},
]


def unique():
    return uuid4().hex[:12]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def clean_environment():
    kept = ("PATH", "HOME", "LANG", "TMPDIR", "LD_LIBRARY_PATH")
    return {name: os.environ[name] for name in kept if name in os.environ}


class Stream:
    """Server-sent events, read as far as a test asks."""

    def __init__(self, response):
        self.response, self.events, self.comments = response, [], 0
        if response.status_code != 200:
            raise AssertionError(f"{response.status_code} {response.read().decode()}")
        self._events = self._read()

    def _read(self):
        id, pending = None, b""
        for data in self.response.iter_bytes():
            *lines, pending = (pending + data).split(b"\n")
            for line in lines:
                if line.startswith(b"id: "):
                    id = line[4:].decode()
                elif line.startswith(b"data: "):
                    self.events.append(json.loads(line[6:]) | ({"id": id} if id else {}))
                    yield self.events[-1]
                self.comments += line.startswith(b":")

    def until(self, *types):
        for event in self._events:
            if event["type"] in types:
                return event
        raise AssertionError(f"no {types} in {self.events}")

    def finish(self):
        list(self._events)
        return self

    def close(self):
        self.response.close()

    def approving(self, gateway):
        """Read to the end, and approve whatever is asked."""
        while (event := self.until("approval_required", "run_finished"))["type"] != "run_finished":
            gateway.decide(event)
        return self.finish()

    def of(self, type):
        return [event for event in self.events if event["type"] == type]

    @property
    def last(self):
        return self.events[-1]

    @property
    def run_id(self):
        return (self.events[0] if self.events else next(self._events))["run_id"]

    @property
    def text(self):
        return "".join(e["text"] for e in self.of("text_delta")) + "".join(
            e["delta"] for e in self.of("TEXT_MESSAGE_CONTENT")
        )


class Gateway:
    backing = dict
    """Gives the variables for a new gateway's database."""

    def __init__(self, folder, model, config=None, servers=None, env=None, command=(NARTHEX, "serve"), files=None):
        self.folder, self.model, self.port, self.command = folder, model, free_port(), list(command)
        self.url, self.process = f"http://127.0.0.1:{self.port}", None
        provider = {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": API_KEY}
        ours = {"NARTHEX_MODEL": "openai-chat:scripted", "NARTHEX_TOKEN": TOKEN}
        ours |= {"NARTHEX_OFFLINE": "1", "HF_HUB_CACHE": str(folder / "no-models")} | (
            {} if "NARTHEX_DATABASE_URL" in (env or {}) else Gateway.backing()
        )
        self.env = {k: v for k, v in (clean_environment() | provider | ours | (env or {})).items() if v is not None}
        self._sign_in(TOKEN)
        self.configure({"approvals": RULES} | (config or {}), {"t": STDIO_SERVER} if servers is None else servers)
        for name, text in (files or {}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def _sign_in(self, token):
        self.token, self.headers = token, {"authorization": f"Bearer {token}"}
        limits = httpx2.Limits(max_keepalive_connections=0, max_connections=None)
        self.http = httpx2.Client(
            base_url=self.url, headers=self.headers, timeout=30, trust_env=False, limits=limits, verify=False
        )

    def using(self, token):
        """The same gateway, as another caller sees it."""
        (other := copy(self))._sign_in(token)
        return other

    def member(self, role="user", name=None, **fields):
        made = self.post("/api/keys", name=name or unique(), role=role, **fields)
        member = self.using(made["key"])
        member.owner, member.key_id = made["owner"], made["id"]
        return member

    def post(self, path, **body):
        response = self.http.post(path, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def run(self, *arguments, **env):
        """The command, in the gateway's folder."""
        reach = {"NARTHEX_URL": self.url} if self.process and self.process.poll() is None else {}
        command = [NARTHEX, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=self.env | reach | env, capture_output=True, text=True)

    def sql(self, statement, *values):
        if (url := self.env.get("NARTHEX_DATABASE_URL", "")).startswith("postgres"):
            with psycopg.connect(url) as connection:
                cursor = connection.execute(statement.replace("?", "%s"), values)
                return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect(self.folder / ".narthex/narthex.db", timeout=10)) as database, database:
            return database.execute(statement, values).fetchall()

    def stores(self, text):
        """Whether any file of the data folder has these bytes."""
        files = (file for file in (self.folder / ".narthex").rglob("*") if file.is_file())
        return [str(file) for file in files if text.encode() in file.read_bytes()]

    def configure(self, config=None, servers=None):
        if config is not None:
            (self.folder / "narthex.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        if servers is not None:
            (self.folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))

    def start(self):
        with (self.folder / "log").open("a") as log:
            command = [*self.command, "--port", str(self.port)]
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=log, stderr=log)
        eventually(lambda: self.process.poll() is not None or listening(self.port), 60)
        assert self.process.poll() is None, self.log
        return self

    def stop(self, how=signal.SIGKILL):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.wait(30)

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        return self.start()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def effects(self, line):
        with suppress(FileNotFoundError):
            return (self.folder / "effects").read_text().splitlines().count(line)
        return 0

    def get(self, path, **params):
        response = self.http.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def open(self, method, path, body=None, headers=None):
        content = None if body is None else json.dumps(body)
        headers = {"content-type": "application/json", **(headers or {})}
        return Stream(
            self.http.send(self.http.build_request(method, path, content=content, headers=headers), stream=True)
        )

    def send(self, query, chat=None, headers=None, **fields):
        return self.open("POST", "/stream", {"query": query, "chat_id": chat, **fields}, headers)

    def ask(self, query, chat=None, **fields):
        return self.send(query, chat, **fields).finish()

    def output(self, agent, query, chat=None, **fields):
        """Of a run that must complete."""
        ending = self.ask(query if isinstance(query, str) else json.dumps(query), chat, agent=agent, **fields).last
        assert ending["status"] == "completed", ending["error"]
        return ending["output"]

    def attach(self, run_id, after=None):
        return self.open("GET", f"/runs/{run_id}/events", headers={"last-event-id": after} if after else None)

    def decide(self, request, decision="approve", **fields):
        return self.http.post(
            "/api/approve", json={"request_id": request["request_id"], "decision": decision, **fields}
        )

    def cancel(self, run_id):
        return self.http.post(f"/runs/{run_id}/cancel")

    def status(self, run_id):
        return self.get(f"/runs/{run_id}")["status"]

    def requests(self, run_id):
        return [request for request in self.get("/api/approvals", limit=1000)["items"] if request["run_id"] == run_id]

    def messages(self, chat):
        return self.get(f"/chats/{chat}")["messages"]

    def upload(self, files, **fields):
        parts = [("file", (name, data if isinstance(data, bytes) else data.encode())) for name, data in files.items()]
        return self.http.post("/api/documents", files=parts, data=fields, timeout=120)

    def add(self, files, **fields):
        response = self.upload(files, **fields)
        assert response.status_code == 200, response.text
        return response.json()["items"]

    def search(self, q, **params):
        return self.get("/api/search", q=q, **params)["items"]

    def server(self, name):
        return next(server for server in self.get("/mcp/config")["items"] if server["name"] == name)

    def tools(self):
        return {tool["name"]: tool for tool in self.get("/mcp/tools")["items"]}

    def agents(self):
        return {agent["name"]: agent for agent in self.get("/api/agents")["items"]}

    def doctor(self):
        return subprocess.run([NARTHEX, "doctor"], cwd=self.folder, env=self.env, capture_output=True, text=True).stdout

    def approve(self, tool, arguments, **fields):
        """The result of one call that must need approval."""
        stream = self.send(script(call((tool, arguments))))
        self.decide(stream.until("approval_required"), **fields)
        return stream.finish().of("tool_result")[-1]

    def use(self, tool, arguments=None, **fields):
        """The result of one call that needs no approval."""
        return self.ask(script(call((tool, arguments or {}))), **fields).of("tool_result")[0]
