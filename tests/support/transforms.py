"""Puts schemas through each provider's own translation."""

from jsonschema import Draft202012Validator
from pydantic_ai import ToolDefinition
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider


def pass_the_transforms(schemas):
    """Raises if a provider's own translation can't take one."""
    tools = [ToolDefinition(name=f"t{n}", parameters_json_schema=schema) for n, schema in enumerate(schemas)]
    for each in (
        OpenAIChatModel("gpt-6.2-sol", provider=OpenAIProvider(api_key="unused")),
        AnthropicModel("claude-sonnet-5-6", provider=AnthropicProvider(api_key="unused")),
        GoogleModel("gemini-3.8-flash", provider=GoogleProvider(api_key="unused")),
    ):
        for changed in each.customize_request_parameters(ModelRequestParameters(function_tools=tools)).function_tools:
            assert changed.parameters_json_schema["type"] == "object"
            Draft202012Validator.check_schema(changed.parameters_json_schema)
