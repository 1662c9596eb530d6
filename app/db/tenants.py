"""Picks a tenant's rows by the names of their owners."""

from sqlalchemy import ColumnElement, true

from app.core.identity import DEFAULT_TENANT


def within(owner: ColumnElement[str], tenant: str | None) -> ColumnElement[bool]:
    """None is every tenant."""
    if tenant is None:
        return true()
    return ~owner.contains("/") if tenant == DEFAULT_TENANT else owner.startswith(f"{tenant}/", autoescape=True)
