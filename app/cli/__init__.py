"""The `narthex` command. Each subcommand imports only what it needs."""

import argparse
import gc
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from app.cli.text import printable
from app.core.errors import NarthexError
from app.core.identity import Role


def main() -> None:
    parser = argparse.ArgumentParser(prog="narthex", description="A self-hosted agent gateway.")
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser("serve", help="serve the agents of the current folder")
    serve.add_argument("--host", default="127.0.0.1")
    serve.add_argument("--port", type=int, default=8000)
    serve.add_argument(
        "--demo", action="store_true", help="use a rule-based model and the example server; needs no key"
    )
    chat = commands.add_parser("chat", help="talk to a running gateway")
    ask = commands.add_parser("run", help="ask a running gateway one question, and print the answer")
    ask.add_argument("question", nargs="?", metavar="QUESTION", help="read from stdin if it is left out")
    ask.add_argument("-f", "--file", dest="files", action="append", default=[], metavar="PATH", help="- is stdin")
    ask.add_argument("--json", dest="as_json", action="store_true", help="print the events, as JSON Lines")
    ask.add_argument("--wait", action="store_true", help="wait for requests to be decided elsewhere")
    ask.add_argument("--reconnect", type=float, default=60, metavar="SECONDS", help="how long to try (default: 60)")
    for client in (chat, ask):
        client.add_argument("-a", "--agent", help="an agent, flow or specialist")
        client.add_argument("--chat", dest="chat_id", metavar="ID", help="go on with this chat, or start it")
    chat.add_argument("-c", "--continue", dest="latest", action="store_true", help="go on with the latest chat")
    approvals = commands.add_parser("approvals", help="list the open requests, or decide them")
    approvals.add_argument("action", nargs="?", default="list", choices=["list", "review", "approve", "deny"])
    approvals.add_argument("request_id", nargs="?", metavar="ID")
    approvals.add_argument("--json", dest="as_json", action="store_true", help="print JSON Lines")
    approvals.add_argument("--reason", help="told to the model with a denial")
    approvals.add_argument("--arguments", metavar="JSON", help="run the tool with these in place of the model's")
    approvals.add_argument("--content", metavar="JSON", help="the answer to a question")
    approvals.add_argument("--remember", choices=["chat", "owner"], help="stop this tool from asking again")
    worker = commands.add_parser("worker", help="carry out a cluster's runs, and serve no clients")
    worker.add_argument("--host", default="127.0.0.1")
    worker.add_argument("--port", type=int, default=0, help="for /health, /ready and /metrics; any free one by default")
    commands.add_parser("acp", help="attach an editor to a running gateway, with ACP on stdio")
    commands.add_parser("doctor", help="check the config, the model and each MCP server")
    ingest = commands.add_parser("ingest", help="add files, and the files in folders, to the documents")
    ingest.add_argument("paths", nargs="+", metavar="PATH", type=Path)
    ingest.add_argument("--collection", default="default")
    ingest.add_argument("--metadata", metavar="JSON", help='such as {"year": 2026}')
    index = commands.add_parser("index", help="put the code in these folders into the graph, or bring it up to date")
    index.add_argument("paths", nargs="+", metavar="PATH", type=Path)
    index.add_argument("--name", help="for the repository, in place of its folder's")
    evaluate = commands.add_parser("eval", help="run a dataset's cases, and exit with 1 on a regression")
    evaluate.add_argument("dataset", metavar="DATASET", type=Path)
    evaluate.add_argument("--agent", default="assistant")
    evaluate.add_argument("--baseline", metavar="FILE", type=Path, help="cases that failed in it are no regression")
    evaluate.add_argument("--save", metavar="FILE", type=Path, help="write the results, to be a baseline")
    improve = commands.add_parser("improve", help="propose better instructions from bad runs, and score them")
    improve.add_argument("agent", metavar="AGENT")
    improve.add_argument("--dataset", type=Path, default=Path("evals.yaml"))
    _add_operations(commands)
    commands.add_parser("plugins", help="list the installed plugins, and what each adds")
    commands.add_parser("example-server", help="run the bundled example MCP server on stdio")
    options = vars(parser.parse_args())

    gc.disable()  # imports make no garbage, and collecting during them is a good part of the start
    command = import_module(f"app.cli.{options.pop('command').replace('-', '_')}")
    gc.freeze()
    gc.enable()
    try:
        sys.exit(command.run(**options))
    except NarthexError as error:
        sys.exit(printable(f"narthex: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)


def _add_operations(commands: Any) -> None:
    def actions(name: str, about: str) -> Any:
        return commands.add_parser(name, help=about).add_subparsers(dest="action", required=True)

    keys = actions("keys", "create, list and revoke keys")
    create = keys.add_parser("create", help="print a new key for an owner")
    create.add_argument("name", metavar="NAME")
    create.add_argument("--role", choices=get_args(Role), default="user")
    create.add_argument("--tenant")
    create.add_argument("--days", type=float, help="until it expires")
    keys.add_parser("list")
    keys.add_parser("revoke").add_argument("id", metavar="ID")
    audit = actions("audit", "verify or export the audit record")
    audit.add_parser("verify").add_argument("--head", metavar="NUMBER:HASH", help="as an earlier verify printed it")
    audit.add_parser("export", help="as JSON Lines").add_argument("--after", type=int, default=0, metavar="NUMBER")
    owners = actions("owners", "export or erase all that is held of one owner")
    owners.add_parser("export", help="as JSON Lines").add_argument("owner", metavar="OWNER")
    erase = owners.add_parser("erase")
    erase.add_argument("owner", metavar="OWNER")
    erase.add_argument("--yes", action="store_true")
    migrate = commands.add_parser(
        "migrate", help="copy a SQLite installation into the PostgreSQL of NARTHEX_DATABASE_URL"
    )
    migrate.add_argument(
        "--from", dest="source", metavar="FILE", type=Path, help="the data folder's narthex.db by default"
    )
    backup = commands.add_parser("backup", help="write all the data to one file, even while serving")
    backup.add_argument("file", metavar="FILE", type=Path, nargs="?")
    restore = commands.add_parser("restore", help="make the data folder from a backup")
    restore.add_argument("file", metavar="FILE", type=Path)
    restore.add_argument("--replace", action="store_true", help="move aside the data that is there")
