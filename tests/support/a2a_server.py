"""An A2A agent on the official SDK's own server: `a2a_server.py PORT [polling]`. It asks for a city, in words."""

import sys

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part
from starlette.applications import Starlette


class Booking(AgentExecutor):
    async def execute(self, context, queue):
        task = TaskUpdater(queue, context.task_id, context.context_id)
        if context.get_user_input() == "hello":
            return await queue.enqueue_event(task.new_agent_message([Part(text="Only a message.")]))
        if context.get_user_input() == "price":
            await queue.enqueue_event(new_task_from_user_message(context.message))
            for n, chunk in enumerate(["{", '"price"', ": ", "12", "}"]):
                await task.add_artifact([Part(text=chunk, media_type="application/json")], "a", append=n > 0)
            return await task.complete()
        if not context.current_task:
            await queue.enqueue_event(new_task_from_user_message(context.message))
            return await task.requires_input(task.new_agent_message([Part(text="Which city?")]))
        await task.start_work()
        await task.add_artifact([Part(text="Booked for ")], artifact_id="a")
        await task.add_artifact([Part(text=context.get_user_input())], artifact_id="a", append=True)
        return await task.complete()

    async def cancel(self, context, queue):
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


way = {"url": f"http://127.0.0.1:{sys.argv[1]}/", "protocol_binding": "JSONRPC", "protocol_version": "1.0"}
card = AgentCard(name="Booking", supported_interfaces=[way], capabilities={"streaming": not sys.argv[2:]})
handler = DefaultRequestHandler(Booking(), InMemoryTaskStore(), card)
uvicorn.run(
    Starlette(routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/")),
    port=int(sys.argv[1]),
    log_level="error",
)
