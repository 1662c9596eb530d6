"""Work that is done together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.core.errors import innermost


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """One that raises its first error as itself, so that callers can catch it."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as errors:
        raise innermost(errors) from None
