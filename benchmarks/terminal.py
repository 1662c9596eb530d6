"""How fast the terminal client starts, and what a long answer costs it: `python -m benchmarks.terminal`."""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil

from tests.support.gateway import Gateway
from tests.support.model import Model, say, script
from tests.support.terminal import Terminal, environment

STARTS = 15
SECONDS_A_WORD = 0.001
# Each is timed to what it shows first, which takes the gateway's answers too.
COMMANDS = {"chat": ">", "run --json Hello": "run_started", "run Hello": "ok", "approvals": "Nothing is waiting"}
SHAPES = {
    "paragraphs": ("", "Some **bold** words and `code` in a sentence like this. " * 5 + "\n\n"),
    "one code block": ("```python\n", "total = add(one, two) + three * four - five / 6\n"),
    "one table": ("|a|b|\n|-|-|\n", "|five words in this cell | and four in this|\n"),
}


def until(terminal, text):
    seen = 0
    while text not in terminal.read(1)[seen:]:
        assert terminal.process.poll() is None or text in terminal.read(), terminal.text
        seen = max(len(terminal.raw) - 100, 0) if terminal.process.returncode is None else 0


def start_seconds(command, shown, folder, env):
    began = time.perf_counter()
    with closing(Terminal(command.split(), folder, env)) as terminal:
        until(terminal, shown)
        return time.perf_counter() - began


def stream(model, answer, folder, env):
    """The client's CPU seconds, and the seconds that the answer took."""
    with closing(Terminal(["chat"], folder, env)) as terminal:
        model.mind = SimpleNamespace(reply_to=lambda _: say(f"{answer}\n\nFinis", pace=SECONDS_A_WORD))
        process = psutil.Process(terminal.asks().process.pid)
        before, began = sum(process.cpu_times()[:2]), time.perf_counter()
        until(terminal.press("Go\r"), "Finis")
        terminal.asks()
        return sum(process.cpu_times()[:2]) - before, time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as name:
        gateway = Gateway(folder := Path(name), model := Model(), servers={}).start()
        env = environment(gateway.url, folder)
        try:
            gateway.ask(script(say("The first run loads the model's library.")))
            for command, shown in COMMANDS.items():
                times = [start_seconds(command, shown, folder, env) for _ in range(STARTS)]
                print(f"narthex {command}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
            for shape, (opening, part) in SHAPES.items():
                for words in (5000, 20000):
                    answer = opening + part * (words // len(part.split())) + "```" * opening.startswith("`")
                    cpu, seconds = stream(model, answer, folder, env)
                    print(f"{words} words in {shape}: {cpu:.1f} s of CPU in {seconds:.1f} s")
        finally:
            gateway.stop()


if __name__ == "__main__":
    main()
