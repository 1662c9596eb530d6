"""Work that is done together."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

from app.core.errors import innermost

T = TypeVar("T")


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """One that raises its first error as itself, so that callers can catch it."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as errors:
        raise innermost(errors) from None


async def together(work: Iterable[Awaitable[T]], at_once: int = 16) -> list[T]:
    """The results, in order. Pass a generator, so that work is only made when its turn comes."""
    queue, results = enumerate(work), dict[int, T]()

    async def worker() -> None:
        for position, awaitable in queue:
            results[position] = await awaitable

    async with task_group() as group:
        for _ in range(at_once):
            group.create_task(worker())
    return [results[position] for position in range(len(results))]
