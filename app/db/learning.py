"""Statements for learning from past runs and chats, and on the folders whose code is indexed."""

from sqlalchemy import BindParameter, delete, exists, insert, select, tuple_, update
from sqlalchemy import bindparam as given

from app.core.events import ENDINGS
from app.db.tables import chats, events, journal, messages, repositories, runs

_r = runs.c
_ids: BindParameter[str] = given("ids", expanding=True)
# A labelled run came over /v1, where one owner may be many people.
_personal = _r.status.in_(ENDINGS), _r.label.is_(None), _r.agent != "(mcp)"

RUN_VERSIONS = select(_r.id, _r.updated_at, _r.feedback).where(*_personal).order_by(_r.id.desc()).limit(5000)
RUNS = select(runs).where(_r.id.in_(_ids))
_chats = select(_r.chat_key).where(_r.id.in_(_ids))
QUESTIONS = (
    select(messages.c.run_id, messages.c.body)
    .where(messages.c.chat_key.in_(_chats), messages.c.run_id.in_(_ids), messages.c.role == "user")
    .order_by(messages.c.key)
)
OUTLINES = select(events.c.run_id, events.c.lines).where(
    events.c.run_id.in_(_ids), events.c.lines.contains('"tool_result"') | events.c.lines.contains('"planned"')
)
BAD_RUNS = (
    select(_r.id)
    .where(*_personal, _r.owner == given("owner"), _r.agent == given("agent"))
    .where((_r.status == "failed") | (_r.feedback["rating"].as_string() == "bad"))
    .order_by(_r.id.desc())
    .limit(20)
)

OLD_CHATS = (
    select(chats)
    .where(chats.c.owner == given("owner"), chats.c.updated_at < given("before"), chats.c.summarised_at.is_(None))
    .where(~exists().where(_r.chat_key == chats.c.key, _r.label.is_not(None)))
    .limit(given("limit"))
)
USED_MEMORY = select(messages.c.key).where(
    messages.c.chat_key == given("chat"),
    messages.c.body.contains('"narthex_remember"') | messages.c.body.contains('"narthex_forget"'),
)
_old = _r.owner == given("whose"), _r.updated_at < given("before"), _r.status.in_(ENDINGS)
_later = events.alias()
_is_followed = exists().where(
    _later.c.run_id == events.c.run_id,
    tuple_(_later.c.attempt, _later.c.last) > tuple_(events.c.attempt, events.c.last),
)
OLD_LOGS = select(_r.id).where(*_old, exists().where(events.c.run_id == _r.id, _is_followed)).limit(200)
KEEP_OUTLINE = update(runs).where(_r.id == given("run"))
# The last row stays, since it has the run's ending.
PRUNE_EVENTS = delete(events).where(events.c.run_id == given("run"), _is_followed)
PRUNE_JOURNAL = delete(journal).where(journal.c.run_id == given("run"))

_repository = repositories.c.owner == given("whose"), repositories.c.name == given("called")
ADD_REPOSITORY = insert(repositories)
DELETE_REPOSITORY = delete(repositories).where(*_repository)
REPOSITORIES = select(*repositories.c["owner", "name", "path"]).order_by(repositories.c.name)
FACTS = select(repositories.c.facts).where(*_repository)
