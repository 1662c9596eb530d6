"""A user's own steps."""

import asyncio
import sys
import time
from pathlib import Path

from pydantic import BaseModel

from app.sdk import chain, each, gate, join, read_only


class Order(BaseModel):
    item: str
    count: int


@read_only
def words(text: str) -> list[str]:
    return text.split()


@read_only
async def shout(text: str) -> str:
    return text.upper()


@read_only
def length(text: str) -> int:
    return len(text)


@read_only
def double(number: int) -> int:
    return number * 2


@read_only
def is_large(number: int) -> bool:
    return number > 20


@read_only
def total(order: Order) -> int:
    return order.count * 3


@read_only
async def nap(text: str) -> str:
    await asyncio.sleep(60)
    return text


async def note(line: str) -> str:
    """Its side effect is done before a pause, in which a test can kill the gateway."""
    with Path("effects").open("a") as file:
        file.write(f"{line}\n")
    while Path("hold").exists():
        await asyncio.sleep(0.02)
    return "noted"


def slow_note(brief):
    time.sleep(0.5)
    with Path("effects").open("a") as file:
        file.write("slow\n")


@read_only
def leave(how):
    return sys.exit("bad input") if how == "exit" else next(iter([]))


@read_only
async def stray(_):
    (task := asyncio.create_task(asyncio.sleep(9))).cancel()
    await task


@read_only
def encode(text: str) -> bytes:
    return text.encode()


@read_only
def decode(data: bytes) -> str:
    return data.decode()


in_python = chain([words, each(shout), join("-"), gate("Send it?")])
