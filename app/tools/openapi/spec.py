"""One entry under `openapi` in `narthex.yaml`."""

from pydantic import ConfigDict, PositiveFloat

from app.core.spec import Spec, Texts, is_url


class ApiSpec(Spec):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    spec: str
    base_url: str | None = None
    headers: dict[str, str] = {}
    parameters: dict[str, str] = {}
    include: Texts | None = None
    exclude: Texts = []
    capabilities: Texts = []
    timeout_seconds: PositiveFloat | None = None

    @property
    def is_remote(self) -> bool:
        return is_url(self.spec)
