"""The agent card: a skill for each agent."""

from collections.abc import Mapping
from importlib.metadata import version

from a2a.types import AgentCard
from google.protobuf.json_format import ParseDict

from app.catalog.specs import FRONT_AGENT

VERSION = version("narthex")
INPUT_MODES = ["text/plain", "application/json", "application/pdf", "image/png", "image/jpeg", "*/*"]


def agent_card(agents: Mapping[str, str], base_url: str) -> AgentCard:
    interfaces = [
        {"url": f"{base_url}/a2a", "protocolBinding": binding, "protocolVersion": protocol}
        for protocol in ("1.0", "0.3")
        for binding in ("JSONRPC", "HTTP+JSON")
    ]
    skills = [
        {"id": name, "name": name, "description": about or f"The agent '{name}'.", "tags": [name]}
        for name, about in agents.items()
    ]
    about = agents[FRONT_AGENT] or "An assistant with tools."
    card = {
        "name": "Narthex",
        "description": f"{about} To use another skill, give its id as `agent` in the message's metadata.",
        "version": VERSION,
        "supportedInterfaces": interfaces,
        "capabilities": {"streaming": True, "pushNotifications": True},
        "securitySchemes": {"token": {"httpAuthSecurityScheme": {"scheme": "bearer"}}},
        "securityRequirements": [{"schemes": {"token": {}}}],
        "defaultInputModes": INPUT_MODES,
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": skills,
    }
    return ParseDict(card, AgentCard())
