"""A web server on loopback that notes each request, and answers as it is told."""

import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Heard(NamedTuple):
    method: str
    target: str
    headers: object
    body: bytes


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.heard.append(Heard(self.command, self.path, self.headers, body))
        answers = self.server.answers[self.path.partition("?")[0]]
        status, headers, data = answers.pop(0) if answers[1:] else answers[0]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data.encode() if isinstance(data, str) else data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.heard = f"http://127.0.0.1:{self.server_port}", []
        self.answers = defaultdict(lambda: [(200, {"content-type": "application/json"}, '{"ok":true}')])
        """By path, to be given in turn. The last is repeated."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def at(self, path):
        return [heard for heard in self.heard if heard.target.partition("?")[0] == path]
