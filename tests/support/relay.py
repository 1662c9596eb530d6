"""A network between a client and a gateway, which misbehaves on request."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Handler(BaseRequestHandler):
    def handle(self):
        relay = self.server
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.port)) as gateway:
            threading.Thread(target=self.answer, args=(gateway,), daemon=True).start()
            while data := self.request.recv(65536):
                if data.startswith(b"POST") and relay.canned:
                    self.request.sendall(relay.canned.pop(0))
                    return
                gateway.sendall(data)

    def answer(self, gateway):
        relay = self.server
        with suppress(OSError):
            while data := gateway.recv(65536):
                if relay.cuts and relay.cuts[0] in data:
                    self.request.sendall(data[: data.index(relay.cuts.pop(0))])
                    break
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port, cuts=(), canned=()):
        """It hangs up at each of `cuts` in turn, and gives the first POSTs the `canned` responses."""
        super().__init__(("127.0.0.1", 0), Handler)
        self.port, self.cuts, self.canned = port, list(cuts), list(canned)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def response(status, body, **headers):
    fields = {"content_type": "application/json", "connection": "close"} | headers
    head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status}\r\n{head}content-length: {len(body.encode())}\r\n\r\n{body}".encode()
