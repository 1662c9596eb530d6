"""What a model's response costs, in dollars."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import genai_prices
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from app.team.spec import Price


def price_of(model: Model, usage: RequestUsage, prices: Mapping[str, Price]) -> float | None:
    """By the operator's price, or what the provider reported, or the list price. None if there is none of them."""
    if price := prices.get(model.model_name) or prices.get(model.model_id):
        return (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1e6
    if usage.cost is not None:
        return float(usage.cost)
    provider = _listed_by(model.model_name, model.system)
    return (
        float(genai_prices.calc_price(usage, model.model_name, provider_id=provider).total_price) if provider else None
    )


@lru_cache(256)
def _listed_by(model: str, system: str) -> str | None:
    with suppress(LookupError):
        return genai_prices.calc_price(RequestUsage(), model, provider_id=system).provider.id
    return None
