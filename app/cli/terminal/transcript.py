"""A run as a chat shows it: its progress, and its answer as it is written."""

import json
from typing import Any

from rich.text import Text

from app.cli.terminal.markdown import Draft, laid_out
from app.cli.terminal.progress import Progress
from app.cli.terminal.screen import Screen
from app.cli.text import printable
from app.core.encoding import Json


class Transcript(Progress):
    def __init__(self, screen: Screen) -> None:
        super().__init__(screen)
        self._begin("")

    def _begin(self, message_id: str) -> None:
        self._message_id, self._draft, self._said = message_id, Draft(), list[str]()
        self._printed = self._changed = False
        self.screen.tail = ()

    def show(self, event: Json) -> None:
        match event:
            # A delegate's own text is for the agent that called it, and may come mixed with another's.
            case {"type": "text_delta", "message_id": id, "text": text, "step": step} if "/" not in step:
                if id != self._message_id:
                    self.flush()
                    self._begin(id)
                self._draft.add(text)
                self._said.append(text)
                self._changed = True
            case {"type": "tool_call", "message_id": id} if id == self._message_id:
                self.flush()
                self._begin("")
            case {"type": "message_dropped", "message_id": id} if id == self._message_id:
                self._drop()
            case {"type": "run_resumed"}:
                self._drop()
                self.screen.note("The gateway has restarted, and the run goes on.")
            case {"type": "run_finished"}:
                self._finish(event)
        super().show(event)

    def frame(self) -> None:
        if self._changed:
            self._changed, console = False, self.screen.console
            blocks = self._draft.take()
            self.screen.tail = laid_out(console, self._draft.tail(console.height, console.width))
            self._print(blocks)

    def flush(self) -> None:
        self.screen.tail = ()
        if blocks := self._draft.take(everything=True):
            self._print(blocks)
            self.screen.space()

    def _print(self, blocks: list[str]) -> None:
        with self.screen.console:  # in one write, so that no frame lacks them
            for block in blocks:
                self._printed = True
                self.screen.space()
                self.screen.print(*laid_out(self.screen.console, block))

    def _drop(self) -> None:
        printed = self._printed
        self._begin("")
        if printed:
            self.screen.note("That answer broke off. Disregard it.", "yellow")

    def _finish(self, ending: Json) -> None:
        self.flush()
        if ending["status"] != "completed":
            problem = ending.get("error") or {}
            self.screen.note(problem.get("detail") or f"The run was {ending['status']}.", "red" if problem else "dim")
        elif (output := ending.get("output")) is not None:
            # A flow's result, or a structured one, was not streamed.
            answer = _as_markdown(output)
            if not "".join(self._said).strip().endswith(answer.strip()):
                self._whole(answer)

    def _whole(self, text: str) -> None:
        self._draft.add(text)
        self.flush()

    def replay(self, messages: list[Json]) -> None:
        """Stored messages, as they looked when they were new."""
        tools: dict[str | None, str] = {}
        for message in messages:
            if message["role"] == "user":
                self.screen.space()
                self.screen.print(Text.assemble(("> ", "bold cyan"), printable(message["content"])))
                for file in message.get("files", ()):
                    self.screen.line(("Attached", "dim"), (file["name"], "dim"))
                self.screen.space()
            elif message["role"] == "tool":
                tool = tools.get(message.get("tool_call_id"), "")
                self.show({"type": "tool_result", "tool": tool, "status": "success", **message})
            else:
                self._whole(message["content"])
                for call in message.get("tool_calls", ()):
                    tools[call["id"]] = call["tool"]
                    self.show({"type": "tool_call", **call})


def _as_markdown(output: Any) -> str:
    return output if isinstance(output, str) else f"```json\n{json.dumps(output, indent=2, ensure_ascii=False)}\n```"
