"""The console in headless Chromium: `python -m benchmarks.console [opening] [streaming]`."""

import statistics
import sys
import tempfile
from pathlib import Path
from shutil import which

from tests.support.browser import Console, chromium
from tests.support.gateway import Gateway
from tests.support.model import Model, say

ROUNDS, MESSAGES, WORDS, WORDS_A_SECOND = 5, 1000, 5000, 250
SENTENCE = "The gateway stores **each** message before it `answers`, and so loses none. "
SECTION = (
    f"## A heading\n\n{SENTENCE * 4}\n\n"
    + f"- {SENTENCE}\n" * 3
    + "\n```python\ndef total(items):\n    return sum(item.price for item in items)\n```\n\n"
    + "| Name | Count |\n|---|--:|\n| apples | 3 |\n\n"
)
ANSWERS = {
    "section": say(SECTION),
    "mixed": say(SECTION * -(-WORDS // len(SECTION.split())), pace=1 / WORDS_A_SECOND),
    "one paragraph": say(SENTENCE * -(-WORDS // len(SENTENCE.split())), pace=1 / WORDS_A_SECOND),
}
# Notes when a frame has been painted with any answer, and with all of them.
OPENING = """
const answers = document.getElementsByClassName("prose");
const painted = (count) => new Promise(function check(resolve) {
  requestAnimationFrame(() => answers.length < count ? check(resolve) : setTimeout(() => resolve(performance.now())));
});
window.opened = Promise.all([painted(1), painted(%d)]);
"""
# The longest time for which the main thread could not run a timer.
STALLS = """() => {
  let last = performance.now();
  window.stall = 0;
  setInterval(() => ([stall, last] = [Math.max(stall, performance.now() - last), performance.now()]), 4);
}"""


class Answers:
    def reply_to(self, body: dict) -> dict:
        return ANSWERS.get(body["messages"][-1]["content"], ANSWERS["section"])


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.0f} ({min(values):.0f} to {max(values):.0f})"


def opening(console: Console, gateway: Gateway) -> None:
    for n in range(MESSAGES // 2):
        gateway.ask(f"Question {n}", "long")
        gateway.model.requests.clear()
    console.page.add_init_script(OPENING % (MESSAGES // 2))
    console.go("chats", "long")
    times = []
    for _ in range(ROUNDS):
        console.page.reload()
        times.append(console.page.evaluate("opened"))
    latest, whole = zip(*times, strict=True)
    print(f"{MESSAGES} messages: the latest in {spread([*latest])} ms, and all in {spread([*whole])} ms")


def streaming(console: Console, kind: str) -> None:
    page, stalls, sent = console.page, [], []
    page.on("request", lambda request: request.url.endswith("/markdown") and sent.append(len(request.post_data)))
    for _ in range(ROUNDS):
        page.goto(f"{console.url}/")
        console.send(kind)
        page.locator(".prose").wait_for()
        page.evaluate(STALLS)
        page.locator("[aria-label='Good answer']").wait_for(timeout=120_000)
        stalls.append(page.evaluate("new Promise((resolve) => setTimeout(() => resolve(stall), 1500))"))
    times = sum(sent) / ROUNDS / len(ANSWERS[kind]["text"])
    print(f"{WORDS} words, {kind}: longest stall {spread(stalls)} ms; the text was rendered {times:.1f} times over")


def main(parts: list[str]) -> None:
    model = Model()
    model.mind = Answers()
    with tempfile.TemporaryDirectory() as folder, chromium(which("chromium")) as browser:
        gateway = Gateway(Path(folder), model, servers={}).start()
        try:
            if "opening" in parts:
                opening(console := Console(browser, gateway.url).sign_in(), gateway)
                console.context.close()
            for kind in ("mixed", "one paragraph") if "streaming" in parts else ():
                streaming(console := Console(browser, gateway.url).sign_in(), kind)
                console.context.close()
        finally:
            gateway.stop()


if __name__ == "__main__":
    main(sys.argv[1:] or ["opening", "streaming"])
