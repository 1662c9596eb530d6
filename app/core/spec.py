"""What every part of `narthex.yaml` has in common."""

from pkgutil import iter_modules
from typing import Annotated, Any

import yaml
from jsonschema import Draft202012Validator, SchemaError
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator
from pydantic_ai import StructuredDict, UserError, providers

from app.core.encoding import Json
from app.core.errors import nearest

YamlLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Texts = Annotated[list[str], ONE_OR_MANY]


class Spec(BaseModel, extra="forbid", defer_build=True):
    @model_validator(mode="before")
    @classmethod
    def _blank_means_unset(cls, fields: Any) -> Any:
        """YAML reads a key with nothing after it as null."""
        if isinstance(fields, dict):
            return {key: value for key, value in fields.items() if value is not None or key not in cls.model_fields}
        return {} if fields is None else fields


def is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def _has_a_provider(model: str) -> str:
    # A provider's module is not imported just to check its name, since that would slow the start.
    known = [module.name.replace("_", "-") for module in iter_modules(providers.__path__) if module.name[0] != "_"]
    provider, colon, _ = model.partition(":")
    if not colon:
        raise ValueError(f"write it as provider:name, such as openai:{model}")
    if not provider.startswith(tuple(known)):
        try:
            providers.infer_provider_class(provider)
        except ValueError:
            raise ValueError(f"no provider '{provider}'. {nearest(provider, known)}") from None
    return model


def _a_schema(schema: Json) -> Json:
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema at {error.json_path}: {error.message}") from None
    return schema


def _of_an_object(schema: Json) -> Json:
    if schema.get("type") != "object":
        raise ValueError("it must have `type: object`")
    try:
        StructuredDict(schema, validate=True)
    except KeyError as error:
        raise ValueError(f"it refers to {error}, which is not in it") from None
    except UserError as error:
        raise ValueError(str(error)) from None
    return schema


REFERENCE = r"^.+\.py:\w+$"
Reference = Annotated[str, Field(pattern=REFERENCE)]
ModelName = Annotated[str, AfterValidator(_has_a_provider)]
Schema = Annotated[Json, AfterValidator(_a_schema)]
ObjectSchema = Annotated[Schema, AfterValidator(_of_an_object)]
