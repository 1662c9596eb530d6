"""Works out what a client that sends its own copy of the history means: go on, edit or regenerate."""

from collections.abc import Sequence
from typing import NamedTuple

from app.core.errors import Conflict, Invalid, NotFound
from app.core.messages import Message
from app.runtime.chat import Chat


class Placement(NamedTuple):
    parent: str | None
    """The key of the message to go on from. Anything but the chat's head starts a branch."""
    new: list[Message]
    """With none, the parent is to be answered again."""

    def branches(self, chat: Chat) -> bool:
        return not self.new or self.parent != chat.head


def append(chat: Chat, new: Sequence[Message], follows: str | None) -> Placement:
    """At the head, or after the last message of the run that the client says it is following."""
    if not follows or ((latest := chat.pending or chat.branch) and latest[-1].run_id == follows):
        return Placement(chat.head, list(new))
    last = next((m for m in reversed(chat.messages.values()) if m.run_id == follows), None)
    if not last or last in chat.pending or chat.runs:
        raise Conflict("The chat has moved on from that answer.")
    return Placement(last.key, list(new))


def place(chat: Chat, offered: Sequence[Message], seen: Sequence[str], replaces: str | None) -> Placement:
    """`offered` are the user messages that the client's history ends in, and `seen` the ids of all that it holds."""
    if not chat.messages and not replaces:
        return Placement(None, list(offered))
    # An edit may keep its id, and then the version on the current branch is the one meant.
    by_id = {message.id: message for message in (*chat.messages.values(), *chat.branch)}
    stored = by_id.get(offered[-1].id)
    if replaces and not (stored and stored.fingerprint == offered[-1].fingerprint):
        if not (old := by_id.get(replaces)) or old.role != "user" or old in chat.pending:
            raise NotFound(f"replaces: this chat has no user message '{replaces}'.")
        return Placement(old.parent, list(offered[-1:]))

    ours = {message.id for message in offered}
    anchor = next((by_id[id] for id in reversed(seen) if id in by_id and id not in ours), None)
    new: list[Message] = []
    for position, message in enumerate(offered):
        known = by_id.get(message.id)
        if not known:
            new.append(message)
        elif known.role != "user":
            raise Invalid(f"messages: the id '{message.id}' belongs to a message that is not the user's.")
        elif known.fingerprint != message.fingerprint and known not in chat.pending:
            return Placement(known.parent, list(offered[position:]))
        else:
            anchor, new = known, []
    if anchor and not new:
        return Placement(anchor.key, [])
    if not anchor or anchor in chat.pending or anchor in chat.branch:
        return Placement(chat.head, new)  # a client that merely lacks messages shortens nothing
    return Placement(_latest_leaf(chat, anchor.key), new)


def _latest_leaf(chat: Chat, key: str) -> str:
    latest_child = {message.parent: message.key for message in chat.messages.values()}
    while key in latest_child:
        key = latest_child[key]
    return key
