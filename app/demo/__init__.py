"""Enough to try a tool call and an approval with no key."""
