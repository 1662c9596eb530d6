"""A model server that follows a script, and refuses the histories that real providers refuse.

A user message is a script: a JSON list with one reply for each request that follows it. Past the end of the
script, and for any other message, the reply repeats the tool results, or says "ok". Since a reply depends only
on the request, it is the same after the gateway restarts.
"""

import json
import re
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from string import ascii_lowercase
from uuid import uuid4

NOT_A_TURN = ("Your previous response", "The result of")


def script(*replies):
    """The tag makes each script unique, so that its requests can be found."""
    return json.dumps([{"tag": uuid4().hex}, *replies])


def say(text, **options):
    """Options: `pace` between words, `hold` after the first word until released, `fail` with these statuses first."""
    return {"text": text, **options}


def call(*calls, **options):
    return {"calls": calls, **options}


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def unframed(text):
    return re.sub(r"<(untrusted-\w+)[^>]*>(?:\n|\\n)(.*?)(?:\n|\\n)</\1>", r"\2", text, flags=re.DOTALL)


def tools_of(body):
    return [tool["function"]["name"] for tool in body.get("tools", [])]


def fault_in(body):
    if len(names := tools_of(body)) > 128:
        return "too many tools"
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in names):
        return "bad tool names"
    owed = []
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return "a result without a call"
            owed.remove(message["tool_call_id"])
        elif owed:
            return "a call without a result"
        else:
            owed = [made["id"] for made in message.get("tool_calls", [])]
            if len(set(owed)) < len(owed) or (owed and message.get("content") == ""):
                return "malformed tool calls"
    return "a call without a result" if owed else None


def chunk(delta=None, finish=None, **fields):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {
        "id": "c1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "scripted",
        "choices": choices,
        **fields,
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # the gateway was killed
            super().handle()

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        if self.path.endswith("/audio/transcriptions"):
            return self.send(200, {"text": f"A recording of {len(raw) // 1000} kB."})
        body, model = json.loads(raw), self.server
        model.requests.append(body)
        if self.path.endswith("/embeddings"):
            return self.embed(body)
        if self.path.endswith("/audio/speech"):
            return self.stream([f"{body['voice']}: {body['input']}"])
        if self.path.partition("?")[0] in model.canned:
            return self.stream(model.canned[self.path.partition("?")[0]].pop(0))
        if fault := fault_in(body):
            model.faults.append(fault)
            return self.refuse(400, fault)
        if body["model"] == "broken":
            return self.refuse(401, f"Incorrect API key provided: {self.headers['authorization']}")
        if body["model"] == "small" and len(raw) > 8000:
            return self.refuse(400, "This model's maximum context length is 2000 tokens.", "context_length_exceeded")
        if body["model"] == "blind" and b"image_url" in raw:
            return self.refuse(400, "This model takes no images.")
        if body["model"] == "toolless" and (body.get("tools") or any(m["role"] == "tool" for m in body["messages"])):
            return self.refuse(400, "library/toolless:latest does not support tools")
        reply, key = self.choose(body["messages"])
        reply = (model.mind and model.mind.reply_to(body)) or reply
        model.tries[key] += 1
        if (tried := model.tries[key]) <= len(failures := reply.get("fail", [])) and failures[tried - 1] != "cut":
            return self.refuse(failures[tried - 1], "scripted failure")
        if not body.get("stream"):
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": reply["text"]}}
            return self.send(200, chunk() | {"object": "chat.completion", "choices": [choice]})
        return self.stream(self.frames(reply | ({"tokens": 20} if tried > 1 else {}), cut=tried <= len(failures)))

    def embed(self, body):
        """A text's vector counts its letters."""
        if self.server.holds["no embeddings"].is_set():
            return self.refuse(400, "scripted failure")
        vectors = [
            [float(text.count(letter)) for letter in ascii_lowercase[: 26 if body["model"] != "short" else 9]]
            for text in body["input"]
        ]
        data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
        return self.send(200, {"data": data, "model": body["model"], "usage": {"prompt_tokens": 1, "total_tokens": 1}})

    def choose(self, messages):
        spoken = [n for n, message in enumerate(messages) if message["role"] == "user"]
        scripted = [n for n in spoken if text_of(messages[n]).startswith('[{"tag"')]
        # What the gateway says in the user's voice, such as a retry, is not a new turn.
        turn = max([n for n in spoken if not text_of(messages[n]).startswith(NOT_A_TURN)] or scripted or [0])
        text, since = text_of(messages[turn]), messages[turn:]
        replies = json.JSONDecoder().raw_decode(text)[0][1:] if turn in scripted else []
        position = sum(message["role"] == "assistant" for message in since)
        results = " | ".join(unframed(text_of(message))[:400] for message in since if message["role"] == "tool")
        return (replies[position] if position < len(replies) else say(results or "ok")), (text, position)

    def frames(self, reply, cut):
        self.close_connection |= reply.get("hang_up", False)
        if "raw" in reply:
            yield from reply["raw"]
            return
        chunks = [chunk({"reasoning_content": word}) for word in re.findall(r"\S+\s*", reply.get("thinking", ""))]
        chunks += [chunk({"content": word}) for word in re.findall(r"\S+\s*", reply.get("text", ""))]
        for index, (name, arguments) in enumerate(reply.get("calls", [])):
            # The same ids in every response, as some providers send.
            opening = {"index": index, "id": f"call_{index}", "type": "function", "function": {"name": name}}
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            pieces = [{"index": index, "function": {"arguments": piece}} for piece in (text[:5], text[5:])]
            chunks += [chunk({"tool_calls": [delta]}) for delta in (opening, *pieces)]
        for position, sent in enumerate(chunks):
            yield f"data: {json.dumps(sent)}\n\n"
            if cut:
                return
            if position == 0 and "hold" in reply:
                self.server.holds[reply["hold"]].wait(60)
            time.sleep(reply.get("pace", 0))
        usage = {"prompt_tokens": reply.get("tokens", 20), "completion_tokens": 10, "total_tokens": 30}
        for sent in (chunk({}, "tool_calls" if "calls" in reply else "stop"), chunk(usage=usage)):
            yield f"data: {json.dumps(sent)}\n\n"
        yield "data: [DONE]\n\n"

    def stream(self, frames):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for data in (frame.encode() for frame in frames):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def refuse(self, status, message, code=None):
        self.send(status, {"error": {"message": message, "type": "invalid_request_error", "code": code}})

    def send(self, status, payload):
        data = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.send_header("retry-after", "0.05")
        self.end_headers()
        self.wfile.write(data)


class Model(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.faults, self.tries = [], [], Counter()
        self.holds = defaultdict(threading.Event)
        self.mind = None
        self.canned = {}
        """Streams to give in turn, by path, for providers with another protocol."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def requests_for(self, prompt):
        return [
            body for body in self.requests if any(prompt in text_of(message) for message in body.get("messages", []))
        ]
