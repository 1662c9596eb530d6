"""narthex acp: carries ACP between an editor's stdio and a running gateway's WebSocket."""

import json
import os
import sys
import threading
from contextlib import suppress

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from app.cli.token import token_for
from app.core.errors import ConfigError, Unauthorized
from app.core.settings import Settings


def run() -> int:
    settings = Settings.load()
    try:
        gateway = _connect(settings)
    except (ConfigError, Unauthorized) as error:
        print(f"narthex: {error}", file=sys.stderr)
        _refuse_first_request(str(error))
        return 1
    editor_gone = threading.Event()
    threading.Thread(target=_send, args=(gateway, editor_gone), daemon=True).start()
    with suppress(ConnectionClosed, BrokenPipeError):
        while True:
            sys.stdout.buffer.write(gateway.recv(decode=False) + b"\n")
            sys.stdout.buffer.flush()
    if editor_gone.is_set():
        return 0
    raise ConfigError(f"The connection to {settings.url} was lost. Its runs go on: load the session again.")


def _connect(settings: Settings) -> ClientConnection:
    url = f"ws{str(settings.url).removeprefix('http').rstrip('/')}/acp"
    try:
        return connect(url, additional_headers={"Authorization": f"Bearer {token_for(settings)}"}, max_size=None)
    except InvalidStatus as error:
        status = error.response.status_code
        raise ConfigError(f"{settings.url} answered {status}. Check NARTHEX_TOKEN and NARTHEX_URL.") from None
    except (OSError, WebSocketException) as error:
        hint = "Start `narthex serve`, or set NARTHEX_URL"
        raise ConfigError(f"No gateway answers at {settings.url}: {error}. {hint}.") from None


def _send(gateway: ClientConnection, editor_gone: threading.Event) -> None:
    # Not through sys.stdin, whose lock this thread would still hold when the interpreter exits.
    with suppress(ConnectionClosed):
        for line in filter(bytes.strip, os.fdopen(os.dup(sys.stdin.fileno()), "rb")):
            gateway.send(line.decode(errors="replace"))
        editor_gone.set()
        gateway.close()


def _refuse_first_request(reason: str) -> None:
    """Editors show an error to their request, but often not what is on stderr."""
    with suppress(ValueError, LookupError, TypeError):
        id = json.loads("" if sys.stdin.isatty() else sys.stdin.readline())["id"]
        print(json.dumps({"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": reason}}), flush=True)
