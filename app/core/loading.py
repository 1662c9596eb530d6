"""Slow imports happen after the gateway is up, off the event loop."""

import asyncio
import ctypes
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# One thread, because two that import overlapping packages can each see the other's half-made modules.
_importer = ThreadPoolExecutor(1, "narthex-importer")


async def importing(work: Callable[[], T]) -> T:
    """Do work that imports a large library."""
    return await asyncio.get_running_loop().run_in_executor(_importer, work)


def freeze() -> None:
    """Modules live for ever, so spare the collector from walking them again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)  # a turn makes many objects, and frees nearly all of them without the collector


def release_memory() -> None:
    """glibc keeps what a library's threads have freed, which over a long ingest comes to hundreds of megabytes."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
