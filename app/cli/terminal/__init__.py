"""The terminal client: what `narthex chat`, `narthex run` and `narthex approvals` share."""
