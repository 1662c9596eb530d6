"""The `narthex` command. Each subcommand imports only what it needs."""

import argparse
import gc
import sys
from importlib import import_module
from pathlib import Path

from app.core.errors import NarthexError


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
        sys.exit(f"narthex: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
