"""This replica's client and worker. Either goes on by itself when Temporal comes back."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from app.core.encoding import digest
from app.core.errors import NarthexError, Unavailable
from app.core.settings import Settings
from app.runtime.cluster.workflows import WAKE, ChatFlow, DutyFlow, Job

logger = logging.getLogger(__name__)
logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # or each handover has a traceback

AWAY = "Temporal can't be reached. Try again in a moment."
CALL = timedelta(seconds=5)
PROBE_SECONDS = 1
WORKFLOW_TASK = timedelta(seconds=3)  # the longest that a paused worker can hold up a workflow
SPARE_SLOTS = 10_000  # for takeovers, decisions and duties, which a limit on new runs must not hold up


class Temporal:
    def __init__(self, settings: Settings, installation: str) -> None:
        self._settings, self._queue = settings, f"narthex-{installation}"
        self._client: Client | None = None
        self._worker: Worker | None = None
        self.reached = asyncio.Event()
        """It is set while Temporal answers."""

    async def wake(self, flow: str, *names: str) -> None:
        """Start the workflow or, if it is running, have it go round once more."""
        if not (self._client and self.reached.is_set()):
            raise Unavailable(AWAY)
        try:
            await self._client.start_workflow(
                flow,
                Job(list(names), self._settings.takeover_seconds),
                id=f"{self._queue}-{flow}-{digest(*names)}",
                task_queue=self._queue,
                task_timeout=WORKFLOW_TASK,
                start_signal=WAKE,
                rpc_timeout=CALL,
            )
        except RPCError:
            raise Unavailable(AWAY) from None

    async def serve(self, activities: Sequence[Callable[..., Awaitable[Any]]], on_return: Callable[[], None]) -> None:
        """`on_return` is called at first and after each outage, from which Temporal may have kept nothing."""
        complaint, working = "", None
        while True:
            try:
                client = self._client = self._client or await self.connect()
                asked = DescribeNamespaceRequest(namespace=client.namespace)
                await client.workflow_service.describe_namespace(asked, timeout=CALL)
                if working and working.done():
                    error, working = working.exception(), None
                    raise RuntimeError(f"the worker stopped: {error}")
                working = working or asyncio.create_task(self._new_worker(client, activities).run())
            except (RuntimeError, RPCError) as error:
                self.reached.clear()
                if not complaint:
                    logger.error("Temporal at %s is away: %s", self._settings.temporal_address, complaint := str(error))
            else:
                if not self.reached.is_set():
                    complaint = ""
                    self.reached.set()
                    on_return()
            await asyncio.sleep(PROBE_SECONDS)

    async def connect(self) -> Client:
        settings = self._settings
        key = settings.temporal_api_key.get_secret_value() if settings.temporal_api_key else None
        return await Client.connect(
            str(settings.temporal_address), namespace=settings.temporal_namespace, api_key=key, tls=bool(key)
        )

    def _new_worker(self, client: Client, activities: Sequence[Callable[..., Awaitable[Any]]]) -> Worker:
        settings = self._settings
        self._worker = Worker(
            client,
            task_queue=self._queue,
            workflows=[ChatFlow, DutyFlow],
            activities=activities,
            max_concurrent_activities=settings.max_live_runs + SPARE_SLOTS,
            # A workflow that was cached would first be offered to a worker that may be dead, and each poll that a
            # paused worker has left open swallows a task for one more timeout.
            max_cached_workflows=0,
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=timedelta(seconds=settings.takeover_seconds / 4),
            graceful_shutdown_timeout=timedelta(seconds=settings.drain_seconds + 2),
        )
        return self._worker

    async def stop_working(self) -> None:
        """Take no more work, and wait for what is in hand."""
        if worker := self._worker:
            self._worker = None
            with suppress(TimeoutError):
                await asyncio.wait_for(worker.shutdown(), self._settings.drain_seconds + 3)


def as_activity(name: str, work: Callable[..., Awaitable[Any]]) -> Callable[[Job], Awaitable[Any]]:
    """One that tells Temporal that it is alive for as long as the event loop turns."""

    @activity.defn(name=name)
    async def perform(job: Job) -> Any:
        async def beat() -> None:
            while True:
                await asyncio.sleep(job.takeover_seconds / 5)
                activity.heartbeat()

        beating = asyncio.create_task(beat())
        try:
            return await work(*job.names)
        except Exception as error:
            if not isinstance(error, ApplicationError):
                logger.error("%s will be tried again: %s", name, error, exc_info=not isinstance(error, NarthexError))
            raise
        finally:
            beating.cancel()

    return perform


def attempt_number() -> int:
    """Of the current activity. By Temporal's own clock, it is greater than that of every attempt before it."""
    return round(activity.info().started_time.timestamp() * 1e6)
