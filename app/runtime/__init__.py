"""Runs: how they are admitted, executed, logged, paused and resumed."""
