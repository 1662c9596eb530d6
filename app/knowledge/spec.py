"""The `documents`, `media`, `memory` and `graph` sections of `narthex.yaml`."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, model_validator

from app.core.errors import ConfigError
from app.core.settings import Settings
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
    def _only_a_server_has_an_address(self) -> "DocumentsSpec":
        if self.url and self.store in ("lancedb", "sqlite-vec"):
            raise ValueError(f"{self.store} is kept in the data folder, and takes no `url`")
        return self

    def placed(self, settings: Settings) -> "DocumentsSpec":
        """With the store that it comes to on this database."""
        store = "pgvector" if settings.temporal_address and "store" not in self.model_fields_set else self.store
        if store == "pgvector" and not self.url:
            if not isinstance(settings.database, str):
                raise ConfigError("narthex.yaml: documents: pgvector needs a `url`, unless the database is PostgreSQL.")
            return self.model_copy(update={"store": store, "url": settings.database})
        if settings.temporal_address and not self.url:
            raise ConfigError(
                f"narthex.yaml: documents.store: {store} would be in each replica's own folder, so each would find "
                "other documents. Leave it out to use pgvector in the database, or give the `url` of a Qdrant."
            )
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

    def check(self, settings: Settings) -> None:
        if settings.temporal_address and not self.url and "store" in self.model_fields_set:
            raise ConfigError(
                "narthex.yaml: graph.store: ladybug would be in each replica's own folder, so each would have another "
                "graph. Use falkordb or neo4j, or leave it out to have no graph."
            )
