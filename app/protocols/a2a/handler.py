"""A2A's operations on the runtime. A task is a run, and a context is a chat."""

from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from typing import Any

from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import RequestHandler
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import validate_history_length, validate_page_size

from app.agents.direct import DIRECT
from app.api.common import Identified, client_id, cursor_at, read_cursor
from app.catalog.specs import FRONT_AGENT
from app.core.encoding import digest
from app.core.errors import Blocked, Conflict, Forbidden, Invalid, NarthexError, NotFound, Overloaded, RateLimited
from app.core.events import ENDINGS
from app.protocols.a2a.incoming import Reply, message_from
from app.protocols.a2a.manners import reading
from app.protocols.a2a.push import Config, Courier
from app.protocols.a2a.tasks import STATES, Tasks, Update, task_of
from app.protocols.following import settled
from app.runtime.admission import RunRequest, Ticket
from app.runtime.approvals import Answer
from app.runtime.runtime import RunView

PAGE = 50
STATUSES = {state: status for status, state in STATES.items()}
ERRORS: dict[type[NarthexError], type[errors.A2AError]] = {
    Invalid: errors.InvalidParamsError,
    NotFound: errors.TaskNotFoundError,
    Conflict: errors.UnsupportedOperationError,
    **dict.fromkeys((Overloaded, RateLimited, Forbidden, Blocked), errors.UnsupportedOperationError),
}


@contextmanager
def _refusing(params: Any = None) -> Iterator[None]:
    reading.get().understood = True
    if params:
        validate_proto_required_fields(params)
    try:
        yield
    except NarthexError as error:
        reading.get().refused = True
        raise ERRORS.get(type(error), errors.InternalError)(str(error), {"code": error.code}) from None


class Handler(RequestHandler):
    def __init__(self, caller: Identified, courier: Courier) -> None:
        self._caller, self._runtime, self._owner = caller, caller.runtime, caller.owner
        self._courier = courier

    async def on_message_send(self, params: a2a.SendMessageRequest, context: ServerCallContext) -> a2a.Task:
        with _refusing(params):
            history, ticket = _history_length(params.configuration), await self._take(params, context)
            if not params.configuration.return_immediately:
                await settled(self._caller, ticket)
            return await task_of(self._caller, await self._run(ticket.run_id), history)

    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[a2a.Task | Update]:
        with _refusing(params):
            ticket = await self._take(params, context)
            tasks = Tasks(self._caller, ticket.run_id, ticket.chat_id)
            yield tasks.opening()
            async with aclosing(tasks.updates(ticket, set())) as updates:
                async for update in updates:
                    yield update

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[a2a.Task | Update]:
        with _refusing(params):
            run, requests = await self._run(params.id), await self._runtime.approvals.of_run(params.id)
            if run.status in ENDINGS:
                raise Conflict(f"The task has ended as {run.status}. Get it to see how.")
            tasks = Tasks(self._caller, run.id, run.chat_id)
            yield await tasks.snapshot(run, requests, None)
            ticket = Ticket.resuming(requests) if requests else Ticket(run.id, run.chat_id)
            known = {request.id for request in requests if not request.decision and run.status == "waiting"}
            async with aclosing(tasks.updates(ticket, known)) as updates:
                async for update in updates:
                    yield update

    async def _take(self, params: a2a.SendMessageRequest, context: ServerCallContext) -> Ticket:
        configuration = params.configuration
        if pushing := configuration.HasField("task_push_notification_config"):
            await self._courier.check(configuration.task_push_notification_config)
        ticket = await (self._reply(params.message) if params.message.task_id else self._start(params))
        if pushing:
            await self._courier.add(ticket, configuration.task_push_notification_config, legacy=_is_legacy(context))
        return ticket

    async def _start(self, params: a2a.SendMessageRequest) -> Ticket:
        sent = params.message
        agent = str(next((data["agent"] for data in (sent.metadata, params.metadata) if "agent" in data), FRONT_AGENT))
        try:
            return await self._submit(sent, self._caller.catalog.known(agent), sent.context_id)
        except NotFound as error:
            raise Invalid(f"metadata.{error}") from None

    async def _submit(self, sent: a2a.Message, agent: str, chat_id: str, **options: Any) -> Ticket:
        message = message_from(sent)
        request = RunRequest(
            by=self._caller.identity,
            chat_id=client_id("message.contextId", chat_id) if chat_id else None,
            agent=agent,
            messages=[message],
            idempotency_key=digest("a2a", chat_id, agent, message.id, message.fingerprint),
            **options,
        )
        return await self._runtime.submit(request)

    async def _reply(self, sent: a2a.Message) -> Ticket:
        run = await self._run(sent.task_id)
        if sent.context_id not in ("", run.chat_id):
            raise Invalid("message.contextId: the task belongs to another context.")
        requests = await self._runtime.approvals.of_run(run.id)
        if await self._holds(run, sent):  # and since then a request may have opened, which it would seem to answer
            return Ticket(run.id, run.chat_id)
        if answers := Reply(sent, requests).answers():
            await self._check_agreement([answer for answer in answers if answer.request.decision])
            if not await self._caller.decide(answers) or answers[1:]:
                await self._check_agreement(answers)
            return Ticket.resuming(answer.request for answer in answers)
        if run.agent == DIRECT:
            raise Conflict("This task is no agent's, so it takes no messages.")
        if run.status in ENDINGS:
            raise Conflict(f"The task has ended as {run.status}. Leave out taskId to go on in its context.")
        return await self._submit(sent, run.agent, run.chat_id, on_busy="steer" if run.status == "running" else "queue")

    async def _holds(self, run: RunView, sent: a2a.Message) -> bool:
        async with self._runtime.chat(self._owner, run.chat_id) as chat:
            same_id = [m for m in chat.messages.values() if (m.run_id, m.id) == (run.id, sent.message_id)]
        return any(message.fingerprint == message_from(sent).fingerprint for message in same_id)

    async def _check_agreement(self, late: Sequence[Answer]) -> None:
        """An answer that came too late may pass if it changes nothing."""
        for request, given, _ in late:
            made = (await self._runtime.approvals.find(self._owner, request.id)).decision
            if made and (made.verdict, made.arguments, made.content) != (given.verdict, given.arguments, given.content):
                raise Conflict(f"Request {request.id} was decided otherwise already: {made.verdict}.")

    async def _run(self, task_id: str) -> RunView:
        return await self._runtime.run(self._owner, task_id)

    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _refusing(params):
            return await task_of(self._caller, await self._run(params.id), _history_length(params))

    async def on_list_tasks(self, params: a2a.ListTasksRequest, context: ServerCallContext) -> a2a.ListTasksResponse:
        validate_page_size(size := params.page_size if params.HasField("page_size") else PAGE)
        if params.status and params.status not in STATUSES:
            return a2a.ListTasksResponse(page_size=size)
        with _refusing():
            since = params.status_timestamp_after.ToMilliseconds() / 1000
            status, before = STATUSES.get(params.status), read_cursor(params.page_token)
            runs, total = await self._runtime.search(self._owner, params.context_id, status, since, before, size + 1)
            tasks = [await task_of(self._caller, run, _history_length(params) or 0) for run in runs[:size]]
        more = cursor_at(runs[size - 1].updated_at, runs[size - 1].id) if runs[size:] else ""
        return a2a.ListTasksResponse(tasks=tasks, next_page_token=more, page_size=size, total_size=total)

    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _refusing(params):
            try:
                return await task_of(self._caller, await self._runtime.cancel(self._owner, params.id))
            except Conflict as error:
                raise errors.TaskNotCancelableError(str(error)) from None

    async def on_create_task_push_notification_config(self, params: Config, context: ServerCallContext) -> Config:
        with _refusing(params):
            run = await self._run(params.task_id)
            await self._courier.check(params)
            return await self._courier.add(Ticket(run.id, run.chat_id), params, legacy=_is_legacy(context))

    async def on_list_task_push_notification_configs(
        self, params: a2a.ListTaskPushNotificationConfigsRequest, context: ServerCallContext
    ) -> a2a.ListTaskPushNotificationConfigsResponse:
        with _refusing(params):
            configs = await self._courier.configs((await self._run(params.task_id)).id)
            return a2a.ListTaskPushNotificationConfigsResponse(configs=configs)

    async def on_get_task_push_notification_config(
        self, params: a2a.GetTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> Config:
        with _refusing(params):
            for config in await self._courier.configs((await self._run(params.task_id)).id):
                if config.id == params.id:
                    return config
            raise NotFound(f"The task has no webhook '{params.id}'.")

    async def on_delete_task_push_notification_config(
        self, params: a2a.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        with _refusing(params):
            await self._courier.remove((await self._run(params.task_id)).id, params.id)

    async def on_get_extended_agent_card(
        self, params: a2a.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> a2a.AgentCard:
        raise errors.UnsupportedOperationError("The public card is the only one.")


def _history_length(params: Any) -> int | None:
    validate_history_length(params)
    return params.history_length if params.HasField("history_length") else None


def speaks_version_1(headers: Mapping[str, str]) -> bool:
    return headers.get("a2a-version", "").startswith("1")


def _is_legacy(context: ServerCallContext) -> bool:
    return not speaks_version_1(context.state["headers"])
