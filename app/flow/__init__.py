"""Operators, which make one step of several. They only use `run.call`, so the runtime does the rest."""
