"""A peer's task as it is known so far. Its text is streamed as ours."""

from typing import Any

from a2a import types as a2a

from app.agents.a2a.parts import from_part
from app.core.encoding import new_id, plain
from app.core.events import MessageDropped, TextDelta
from app.core.outputs import caption
from app.core.run import Run

State = a2a.TaskState


class Progress:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.task = a2a.Task()
        self.message_id, self._streamed = new_id(), ""

    @property
    def busy(self) -> bool:
        return self.task.status.state in (
            State.TASK_STATE_UNSPECIFIED,
            State.TASK_STATE_SUBMITTED,
            State.TASK_STATE_WORKING,
        )

    def take(self, news: a2a.StreamResponse) -> None:
        match news.WhichOneof("payload"):
            case "task":
                self.task = news.task
            case "message":
                status = a2a.TaskStatus(state=State.TASK_STATE_COMPLETED, message=news.message)
                self.task = a2a.Task(context_id=news.message.context_id, status=status)
            case "status_update":
                self.task.id, self.task.context_id = news.status_update.task_id, news.status_update.context_id
                self.task.status.CopyFrom(news.status_update.status)
            case "artifact_update":
                self._add(news.artifact_update)

    def _add(self, update: a2a.TaskArtifactUpdateEvent) -> None:
        new = update.artifact
        known = next((artifact for artifact in self.task.artifacts if artifact.artifact_id == new.artifact_id), None)
        if known is None:
            self.task.artifacts.append(new)
        elif update.append:
            known.parts.extend(new.parts)
        else:
            known.CopyFrom(new)
        if known is not None and update.append and len(self.task.artifacts) == 1:
            self._say("".join(part.text for part in new.parts))
        else:
            self.show("\n".join(item for item in self._items() if isinstance(item, str)))

    def show(self, text: str) -> None:
        """Make `text` the whole of what has been streamed."""
        if not text.startswith(self._streamed):
            self._run.emit(MessageDropped(self.message_id))
            self.message_id, self._streamed = new_id(), ""
        self._say(text.removeprefix(self._streamed))

    def _say(self, text: str) -> None:
        if text:
            self._streamed += text
            self._run.emit(TextDelta(self.message_id, text))

    def _items(self) -> list[Any]:
        """An artifact's texts are the chunks of one text."""
        items: list[Any] = []
        for artifact in self.task.artifacts:
            texts = [part for part in artifact.parts if part.HasField("text")]
            if whole := "".join(part.text for part in texts):
                items.append(from_part(a2a.Part(text=whole, media_type=texts[0].media_type)))
            items += [from_part(part) for part in artifact.parts if not part.HasField("text")]
        return items

    @property
    def remark(self) -> str:
        parts = [from_part(part) for part in self.task.status.message.parts]
        return "\n".join([part for part in parts if isinstance(part, str)] or map(caption, parts))

    @property
    def output(self) -> Any:
        items = self._items() or [from_part(part) for part in self.task.status.message.parts]
        if all(isinstance(item, str) for item in items):
            return "\n".join(items)
        return plain(items if items[1:] else items[0])
