"""An MCP server with all that the conformance suite asks for, once it is pooled as `test`.

It runs on stdio, and on a handshake revision if it is given any argument.
"""

import base64
import io
import json
import sys
import warnings
import wave

import anyio
import mcp_types as mcp
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared import subscriptions
from mcp.shared.exceptions import MCPError
from stdio_server import PIXEL

warnings.simplefilter("ignore")
HANDSHAKE = bool(sys.argv[1:])
WATCHED = "test://watched-resource"
STRING = {"type": "string"}
IMAGE = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
ROOTS = {"method": "roots/list", "params": {}}
bus, subscribed = InMemorySubscriptionBus(), set()


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Inside."}}


def silence():
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
    return {"type": "audio", "data": base64.b64encode(buffer.getvalue()).decode(), "mimeType": "audio/wav"}


def form(**fields):
    params = {"message": "Tell me.", "requestedSchema": {"type": "object", "properties": fields}}
    return {"method": "elicitation/create", "params": params}


def sampling():
    params = {"messages": [{"role": "user", "content": text("Say a word.")}], "maxTokens": 100}
    return {"method": "sampling/createMessage", "params": params}


def titled(key):
    return {key: [{"const": f"value{n}", "title": f"Value {n}"} for n in (1, 2, 3)]}


OPTIONS = STRING | {"enum": ["option1", "option2", "option3"]}
CONTENT = {
    "simple_text": [text("Plain.")],
    "image_content": [IMAGE],
    "audio_content": [silence()],
    "embedded_resource": [embedded("test://embedded")],
    "multiple_content_types": [text("Three kinds:"), IMAGE, embedded("test://mixed")],
}
# The rounds of questions that each tool asks.
ROUNDS = {
    "sampling": [{"word": sampling()}],
    "elicitation": [{"who": form(username=STRING, email=STRING)}],
    "streaming_elicitation": [{"who": form(name=STRING)}],
    "elicitation_sep1034_defaults": [
        {
            "defaults": form(
                name=STRING | {"default": "John Doe"},
                age={"type": "integer", "default": 30},
                score={"type": "number", "default": 95.5},
                status=STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
                verified={"type": "boolean", "default": True},
            )
        }
    ],
    "elicitation_sep1330_enums": [
        {
            "enums": form(
                untitledSingle=OPTIONS,
                titledSingle=STRING | titled("oneOf"),
                legacyEnum=STRING | {"enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
                untitledMulti={"type": "array", "items": OPTIONS},
                titledMulti={"type": "array", "items": titled("anyOf")},
            )
        }
    ],
    "input_required_result_elicitation": [{"user_name": form(name=STRING)}],
    "input_required_result_sampling": [{"capital_question": sampling()}],
    "input_required_result_list_roots": [{"client_roots": ROOTS}],
    "input_required_result_request_state": [{"confirm": form(ok={"type": "boolean"})}],
    "input_required_result_tampered_state": [{"confirm": form(ok={"type": "boolean"})}],
    "input_required_result_multiple_inputs": [
        {"user_name": form(name=STRING), "greeting": sampling(), "client_roots": ROOTS}
    ],
    "input_required_result_multi_round": [{"step1": form(name=STRING)}, {"step2": form(color=STRING)}],
    "input_required_result_capabilities": [{"word": sampling(), "who": form(name=STRING)}],
}
OTHERS = ["error_handling", "tool_with_logging", "logging_tool", "tool_with_progress", "missing_capability"]
OTHERS += ["trigger_tool_change", "trigger_prompt_change", "touch"]
tools = [
    {"name": name, "description": name, "inputSchema": {"type": "object"}} for name in (*CONTENT, *ROUNDS, *OTHERS)
]
tools.append(
    {
        "name": "custom_headers",
        "title": "With a header",
        "description": "Gives its argument back.",
        "inputSchema": {"type": "object", "properties": {"region": STRING | {"x-mcp-header": "Region"}}},
        "outputSchema": {"type": "object", "properties": {"region": STRING}},
        "annotations": {"readOnlyHint": True},
    }
)
FLEXIBLE = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "address", "type": "object", "properties": {"street": STRING}}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
tools.append({"name": "schema_2020_12_tool", "description": "Has a rich schema.", "inputSchema": FLEXIBLE})
PROMPTS = {
    "simple_prompt": lambda _: [text("A prompt.")],
    "prompt_with_arguments": lambda given: [text(f"arg1='{given['arg1']}', arg2='{given['arg2']}'")],
    "prompt_with_embedded_resource": lambda given: [embedded(given["resourceUri"]), text("Read it.")],
    "prompt_with_image": lambda _: [IMAGE, text("Look at it.")],
    "input_required_result_prompt": lambda _: [text("With context.")],
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Some text."},
    "test://static-binary": {"mimeType": "image/png", "blob": PIXEL},
    WATCHED: {"mimeType": "text/plain", "text": "It changes."},
}


def asking(rounds, params):
    done = int(params.request_state or 0)
    return rounds[done:] and mcp.InputRequiredResult.model_validate(
        {"inputRequests": rounds[done], "requestState": str(done + 1)}
    )


async def tell(ctx, event):
    await bus.publish(event)
    if HANDSHAKE and (not isinstance(event, subscriptions.ResourceUpdated) or event.uri in subscribed):
        await ctx.session.send_notification(subscriptions.event_to_notification(event, {}))


async def call_tool(ctx, params):
    name, answers = params.name, params.input_responses
    if name == "sampling" and HANDSHAKE:
        answers = await ctx.session.send_request(
            mcp.CreateMessageRequest.model_validate(sampling()), mcp.CreateMessageResult
        )
    elif question := asking(ROUNDS.get(name, []), params):
        return question
    match name:
        case "tool_with_logging" | "logging_tool" | "tool_with_progress":
            for percent in (0, 50, 100):
                await ctx.session.send_log_message("info", f"At {percent}", related_request_id=ctx.request_id)
                await ctx.session.report_progress(percent, 100)
                await anyio.sleep(0.05)
        case "missing_capability" if not ctx.session.client_capabilities.sampling:
            raise MCPError(-32021, "It needs sampling.", {"requiredCapabilities": {"sampling": {}}})
        case "trigger_tool_change":
            tools.append({"name": f"extra{len(tools)}", "description": "New.", "inputSchema": {"type": "object"}})
            await tell(ctx, subscriptions.ToolsListChanged())
        case "trigger_prompt_change":
            await tell(ctx, subscriptions.PromptsListChanged())
        case "touch":
            await tell(ctx, subscriptions.ResourceUpdated(WATCHED))
    content = CONTENT.get(name) or [text(f"state-ok {answers}")]
    structured = params.arguments if name == "custom_headers" else None
    return mcp.CallToolResult.model_validate(
        {"content": content, "isError": name == "error_handling", "structuredContent": structured}
    )


async def get_prompt(ctx, params):
    if question := asking([{"user_context": form(context=STRING)}] * params.name.startswith("input"), params):
        return question
    messages = [{"role": "user", "content": content} for content in PROMPTS[params.name](params.arguments)]
    return mcp.GetPromptResult.model_validate({"messages": messages})


async def read_resource(ctx, params):
    content = RESOURCES.get(params.uri)
    if params.uri.startswith("test://template/"):
        content = {"mimeType": "application/json", "text": json.dumps({"id": params.uri.split("/")[3]})}
    if not content:
        raise MCPError(-32002 if HANDSHAKE else -32602, "Resource not found", {"uri": params.uri})
    return mcp.ReadResourceResult.model_validate({"contents": [{"uri": params.uri, **content}]})


def giving(kind, make):
    async def handle(ctx, params):
        return kind.model_validate(make(params) or {})

    return handle


def named(key, names):
    return [{"name": name, key: name, "description": name} for name in names]


server = Server(
    "full",
    on_list_tools=giving(mcp.ListToolsResult, lambda _: {"tools": tools}),
    on_call_tool=call_tool,
    on_list_prompts=giving(mcp.ListPromptsResult, lambda _: {"prompts": named("name", PROMPTS)}),
    on_get_prompt=get_prompt,
    on_list_resources=giving(mcp.ListResourcesResult, lambda _: {"resources": named("uri", RESOURCES)}),
    on_list_resource_templates=giving(
        mcp.ListResourceTemplatesResult,
        lambda _: {"resourceTemplates": named("uriTemplate", ["test://template/{id}/data"])},
    ),
    on_read_resource=read_resource,
    on_subscribe_resource=giving(mcp.EmptyResult, lambda params: subscribed.add(params.uri)),
    on_unsubscribe_resource=giving(mcp.EmptyResult, lambda params: subscribed.discard(params.uri)),
    on_completion=giving(mcp.CompleteResult, lambda params: {"completion": {"values": [f"{params.argument.value}is"]}}),
    on_subscriptions_listen=ListenHandler(bus),
)


async def main():
    options = server.create_initialization_options(NotificationOptions(True, True, True))
    async with stdio_server() as streams:
        await (
            serve_loop(server, *streams, lifespan_state={}, init_options=options)
            if HANDSHAKE
            else server.run(*streams, options)
        )


anyio.run(main)
