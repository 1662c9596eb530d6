"""Scripts the model for flows, whose agents are told a job and sent a brief, and never see a user's script."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path

import yaml

import app
from tests.support.model import call, say, text_of, tools_of, unframed

PROMPTS = yaml.safe_load((Path(app.__file__).parent / "orchestration/prompts.yaml").read_text())
JOBS = {f"{pattern}.{job}": text.strip() for pattern, jobs in PROMPTS.items() for job, text in jobs.items()}


def form(**fields):
    return call(("final_result", fields))


class Asked:
    def __init__(self, body):
        messages = body["messages"]
        self.body, self.model, self.tools = body, body["model"], tools_of(body)
        self.system = "\n".join(text_of(m) for m in messages if m["role"] in ("system", "developer"))
        self.results = [unframed(text_of(m)) for m in messages if m["role"] == "tool"]
        self.brief = self.text = [text_of(m) for m in messages if m["role"] == "user"][-1]
        with suppress(ValueError):
            self.brief = json.JSONDecoder().raw_decode(self.text)[0]

    def __getitem__(self, field):
        return self.brief[field]


class Mind:
    """A reply is chosen by the first key that names the request's job in `prompts.yaml`, or is in its instructions.

    It is text, a reply of the scripted model, a function of what was asked, or a list with one for each tool result.
    """

    def __init__(self):
        self.replies, self.asked = {}, []

    def __call__(self, replies):
        self.replies, self.asked = replies, []

    def reply_to(self, body):
        asked = Asked(body)
        key = next((key for key in self.replies if JOBS.get(key, key) in asked.system), None)
        self.asked.append((key, asked))
        reply = self.replies.get(key)
        while callable(reply) or isinstance(reply, list):
            reply = reply(asked) if callable(reply) else reply[len(asked.results)]
        return say(reply) if isinstance(reply, str) else reply

    def of(self, key):
        return [asked for its, asked in self.asked if its == key]

    @property
    def calls(self):
        return Counter(key for key, _ in self.asked)
