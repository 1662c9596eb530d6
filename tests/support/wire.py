"""A connection that a test can cut."""

import socket
import threading
from contextlib import suppress


class Wire:
    """Passes connections on to a port, until it is cut."""

    def __init__(self):
        self._listener, self._open, self.target = socket.create_server(("127.0.0.1", 0)), [], None
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Until it is given a `target` again."""
        self.target = None
        while self._open:
            with suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            near = self._listener.accept()[0]
            if not (target := self.target):
                near.close()
                continue
            far = socket.create_connection(("127.0.0.1", target))
            self._open += [near, far]
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
