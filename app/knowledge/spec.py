"""The `documents`, `media`, `memory` and `graph` sections of `narthex.yaml`."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, model_validator

from app.core.spec import ModelName, Reference, Spec, Texts

StoreKind = Literal["lancedb", "pgvector", "qdrant", "chroma", "sqlite-vec"]


class DocumentsSpec(Spec):
    store: StoreKind = "lancedb"
    url: str | None = None
    api_key: str | None = None
    passage_characters: Annotated[int, Field(ge=100, le=2000)] = 1000
    ocr_languages: Annotated[str, Field(pattern=r"^\w+(\+\w+)*$")] = "eng"
    seconds: PositiveFloat = 1800
    shared: Texts = []
    pass_through: Texts = []

    @model_validator(mode="after")
    def _a_server_has_an_address(self) -> "DocumentsSpec":
        if self.store == "pgvector" and not self.url:
            raise ValueError("pgvector needs a `url`")
        if self.url and self.store in ("lancedb", "sqlite-vec"):
            raise ValueError(f"{self.store} is kept in the data folder, and takes no `url`")
        return self


class MediaSpec(Spec):
    vision_model: ModelName | None = None
    transcriber: Annotated[str, Field(pattern=r"^[\w/-]+:.+")] = "whisper:base"
    voice: Annotated[str, Field(pattern=r"^(piper:.+|openai:.+:.+)")] | None = None
    image_embedder: Reference | None = None
    minutes: PositiveFloat = 60
    frames: Annotated[int, Field(ge=1, le=100)] = 8


class MemorySpec(Spec):
    enabled: bool = True
    tokens: Annotated[int, Field(ge=50, le=100_000)] = 500
    half_life_days: PositiveFloat = 60


class GraphSpec(Spec):
    store: Literal["ladybug", "falkordb", "neo4j"] = "ladybug"
    url: str | None = None

    @model_validator(mode="after")
    def _a_server_has_an_address(self) -> "GraphSpec":
        if bool(self.url) == (self.store == "ladybug"):
            raise ValueError("give a `url` for falkordb or neo4j, and not otherwise")
        return self
