"""Who is calling. An owner's name begins with its tenant's, as in `acme/support`, unless that is the default one."""

from typing import Literal, NamedTuple

ADMIN = "admin"
DEFAULT_TENANT = "default"

Role = Literal["user", "agent", "approver", "admin", "monitor"]


def tenant_of(owner: str) -> str:
    return owner.rpartition("/")[0] or DEFAULT_TENANT


def owner_in(tenant: str, name: str) -> str:
    return name if tenant == DEFAULT_TENANT else f"{tenant}/{name}"


class Identity(NamedTuple):
    owner: str
    role: Role
    source: str = ""
    """What vouches for it: a key's id, or a name for the admin's token, an issuer or a schedule."""

    @property
    def tenant(self) -> str:
        return tenant_of(self.owner)

    @property
    def operates(self) -> bool:
        """An admin of the default tenant is one of the whole gateway."""
        return self.role == "admin" and self.tenant == DEFAULT_TENANT

    @property
    def reach(self) -> str | None:
        """The tenant that its role applies to, or None for all of them."""
        return None if self.operates else self.tenant

    def administers(self, owner: str) -> bool:
        return self.role == "admin" and self.reach in (None, tenant_of(owner))

    @property
    def oversees(self) -> bool:
        return self.role in ("approver", "admin")

    def sees_requests_of(self, owner: str) -> bool:
        return owner == self.owner or (self.oversees and self.reach in (None, tenant_of(owner)))


OPERATOR = Identity(ADMIN, "admin")
