"""Statements on chats and what is kept with them."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, delete, exists, func, insert, select, tuple_, update
from sqlalchemy import bindparam as given

from app.db.tables import chats, messages, outputs

ADD = insert(chats)
CHANGE = update(chats).where(chats.c.key == given("chat"))
DELETE = delete(chats).where(chats.c.key == given("chat"))
FIND = select(chats).where(chats.c.owner == given("owner"), chats.c.id == given("id"))
RECENT = (
    select(chats)
    .where(
        chats.c.owner == given("owner"), tuple_(chats.c.updated_at, chats.c.key) < tuple_(given("time"), given("key"))
    )
    .order_by(chats.c.updated_at.desc(), chats.c.key.desc())
    .limit(given("limit"))
)


def mentioning(words: Sequence[str]) -> Select[Any]:
    """`RECENT`, of the chats that have each of the folded words in their title or in a message."""
    said = exists().where(messages.c.chat_key == chats.c.key)
    return RECENT.where(
        *(
            chats.c.title.icontains(word, autoescape=True)
            | said.where(messages.c.words.contains(word, autoescape=True))
            for word in words
        )
    )


ADD_MESSAGE = insert(messages)
CHANGE_MESSAGE = update(messages).where(messages.c.key == given("message"))
MESSAGES = (
    select(*(column for column in messages.c if column.name != "words"))
    .where(messages.c.chat_key == given("chat"))
    .order_by(messages.c.key)
)

ADD_OUTPUT = insert(outputs)
READ_OUTPUT = select(func.substr(outputs.c.text, given("start"), given("length"))).where(
    outputs.c.id == given("id"), outputs.c.chat_key == given("chat")
)
