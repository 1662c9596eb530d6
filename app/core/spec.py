"""What every part of `narthex.yaml` has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, model_validator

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
