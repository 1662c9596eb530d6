"""What Temporal runs. It is given the ids of chats and the names of duties, and nothing that anyone said."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

SERVE_CHAT, DO_DUTY, WAKE = "serve_chat", "do_duty", "wake"
LONGEST_SLEEP = 60  # in case a replica died between a commit and the signal that was to follow it


@dataclass
class Job:
    names: list[str]
    """An owner and a chat's id, or a duty."""
    takeover_seconds: float


async def _on_some_worker(activity: str, job: Job) -> Any:
    """On another, if that one falls silent."""
    return await workflow.execute_activity(
        activity,
        job,
        start_to_close_timeout=timedelta(days=365),
        heartbeat_timeout=timedelta(seconds=job.takeover_seconds),
        retry_policy=RetryPolicy(timedelta(seconds=0.1), 2, timedelta(seconds=1)),
    )


class _Woken:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True


@workflow.defn(name="chat", sandboxed=False)
class ChatFlow(_Woken):
    """There is at most one for a chat, and it has at most one worker."""

    @workflow.run
    async def run(self, job: Job) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            self._woken = False
            await _on_some_worker(SERVE_CHAT, job)
            if not self._woken:
                return
        workflow.continue_as_new(job)


@workflow.defn(name="duty", sandboxed=False)
class DutyFlow(_Woken):
    @workflow.run
    async def run(self, job: Job) -> None:
        for _ in range(10):  # a history is read again at each of its steps, so it is kept short
            self._woken = False
            due = await _on_some_worker(DO_DUTY, job)
            if (wait := min(due - workflow.time() if due else LONGEST_SLEEP, LONGEST_SLEEP)) > 0:
                with suppress(asyncio.TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=wait)
        workflow.continue_as_new(job)
