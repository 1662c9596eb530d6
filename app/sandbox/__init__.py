"""Runs code that a model wrote, away from the host."""
