from pydantic_ai import Agent

from app.core.questions import Question
from app.core.run import Run

ORDERS = {"A1": "delivered"}

support = Agent(instructions="Help customers with their orders.")


@support.tool_plain(metadata={"read_only": True})
def order_status(order: str) -> str:
    """Give the status of an order."""
    return ORDERS.get(order, "unknown")


@support.tool_plain
def refund(order: str) -> str:
    """Refund an order."""
    ORDERS[order] = "refunded"
    return "Refunded."


async def draft(run: Run, text: str) -> str:
    return f"Dear customers, {text}"


async def announce(run: Run, text: str) -> str:
    """A step of your own: write a draft, then ask a person about it."""
    letter = await run.call("draft", draft, text)
    decision = await run.ask("review", Question(kind="input", message=f"Is this right?\n{letter}"))
    return letter if decision.approved else "Withheld."
