"""Credentials for MCP servers, encrypted with the gateway's secret key."""

from app.db.database import Database
from app.team.audit import Audit
from app.team.secret import Secret


class Vault:
    def __init__(self, db: Database, secret: Secret, audit: Audit) -> None:
        self._db, self._secret, self._audit = db, secret, audit
