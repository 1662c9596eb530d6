"""Narrows the operator's config to what one tenant may have."""

from collections.abc import Mapping

from app.agents.profiles import Profile
from app.catalog.specs import FRONT_AGENT, Config
from app.core.globs import matches
from app.team.spec import Tenant

EVICTED = Tenant(agents=[], tools=[])
"""For the unfinished runs of a tenant that has been removed."""


def narrowed(config: Config, tenant: Tenant) -> Config:
    """The front agent leads only to the tenant's agents. Any other agent or flow keeps the steps it is made of."""
    front, orchestrator = config.agents[FRONT_AGENT], config.orchestrator
    delegates = [name for name in front.delegates if matches([name], tenant.agents)]
    routes = [route for route in orchestrator.routes if matches([route.to], tenant.agents)]
    changes = {
        "agents": config.agents | {FRONT_AGENT: front.model_copy(update={"delegates": delegates})},
        "orchestrator": orchestrator.model_copy(update={"routes": routes}),
        "limits": config.limits.model_copy(update=tenant.limits.model_dump(exclude_unset=True)),
    }
    return config.model_copy(update=changes)


def profiles_for(config: Config, shelved: Mapping[str, Profile], tenant: Tenant) -> dict[str, Profile]:
    own = {
        name: profile if matches([name], tenant.agents) else profile.model_copy(update={"offered": False})
        for name, profile in config.specialists.items()
    }
    return {**shelved, **own}
