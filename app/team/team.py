"""The parts of this package, made once and handed around together."""

from collections.abc import Callable, Sequence

from app.db.database import Database
from app.team.audit import Audit
from app.team.keys import Keys
from app.team.ledger import Ledger
from app.team.rates import Rates
from app.team.secret import Secret
from app.team.spec import RateLimit
from app.team.vault import Vault


class Team:
    def __init__(self, db: Database, secret: Secret, rate_limits: Callable[[], Sequence[RateLimit]]) -> None:
        self.secret = secret
        self.audit = Audit(db, secret)
        self.keys = Keys(db, self.audit)
        self.vault = Vault(db, secret, self.audit)
        self.ledger = Ledger(db)
        self.rates = Rates(db, rate_limits)
