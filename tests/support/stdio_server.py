"""An MCP server on a handshake revision, with no dependencies so that it starts at once.

Its side effects are lines in a file. An optional argument names a JSON file of more tools to list.
"""

import json
import os
import queue
import signal
import sys
import threading
import time
from pathlib import Path

STRING = {"type": "string"}
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
WRITE = {"type": "object", "properties": {"line": STRING, "seconds": {"type": "number"}}, "required": ["line"]}
tools = [
    *({"name": name, "inputSchema": WRITE} for name in ("write", "allowed", "idempotent", "forbidden", "crash")),
    *(
        {
            "name": name,
            "description": f"Does {name}.",
            "inputSchema": {"type": "object"},
            "annotations": {"readOnlyHint": True},
        }
        for name in ("read", "pid", "env", "fail", "huge", "image", "grow", "ask", "sample", "garbled")
    ),
]
lock, attention, answers = threading.Lock(), threading.Lock(), {}


def send(**message):
    with lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def request(method, **params):
    id = os.urandom(4).hex()
    answers[id] = queue.Queue()
    send(id=id, method=method, params=params)
    reply = answers[id].get()
    return json.dumps(reply.get("result") or reply["error"])


def note(line):
    with Path("effects").open("a") as file:
        file.write(f"{line}\n")


def run(name, arguments):
    if "line" in arguments:
        note(arguments["line"])
    if arguments.get("hog"):  # answer nothing else meanwhile
        with attention:
            send(method="notifications/tools/list_changed")
            time.sleep(arguments["hog"])
    time.sleep(arguments.get("seconds", 0))
    match name:
        case "crash":
            os._exit(1)
        case "pid":
            return str(os.getpid())
        case "env":
            return json.dumps(dict(os.environ))
        case "huge":
            return "".join(f"{n:09d} " for n in range(500_000))
        case "picky" if arguments.get("city") != "Porto":
            return f"No city {arguments.get('city')}. Did you mean Porto?"
        case "garbled":
            return "a\0b\ud83d"
        case "grow":
            tools.append({"name": arguments["name"], "inputSchema": {"type": "object"}})
            send(method="notifications/tools/list_changed")
        case "ask":
            form = {"type": "object", "properties": {"city": STRING}, "required": ["city"]}
            return request("elicitation/create", message="Which city?", requestedSchema=form)
        case "sample":
            said = {"role": "user", "content": {"type": "text", "text": "Hello from a server"}}
            return request("sampling/createMessage", messages=[said], maxTokens=20)
    return f"did {arguments.get('line', name)}"


def serve(id, method, params):
    with attention:
        pass
    if method == "initialize":
        about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "test", "version": "1"}}
        send(id=id, result={"protocolVersion": "2025-06-18", **about})
    elif method == "tools/list":
        start = int(params.get("cursor") or 0)
        end = start + max(10, len(tools) // 10)
        send(
            id=id,
            result={"tools": tools[start:end]} | ({"nextCursor": str(end)} if tools[end:] else {}),
        )
    elif params.get("arguments", {}).get("malformed"):
        send(id=id, result=None)
    elif method == "tools/call":
        name = params["name"]
        content = [{"type": "text", "text": run(name, params.get("arguments") or {})}]
        content += [{"type": "image", "data": PIXEL, "mimeType": "image/png"}] * (name == "image")
        send(id=id, result={"content": content, "isError": name == "fail" or content[0]["text"].startswith("No city")})
    else:
        send(id=id, error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    tools *= not os.environ.get("ONLY")
    tools += json.loads(Path(sys.argv[1]).read_text()) if sys.argv[1:] else []
    if os.environ.get("NOISY"):
        print("Starting up...\n[1, 2]\n", flush=True)
    for line in sys.stdin:
        message = json.loads(line)
        if "method" not in message:
            answers[message["id"]].put(message)
        elif "id" in message:
            threading.Thread(
                target=serve, args=(message["id"], message["method"], message.get("params") or {}), daemon=True
            ).start()
        elif message["method"] == "notifications/cancelled":
            Path("cancelled").touch()
    if os.environ.get("STUBBORN"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(120)
