"""Runs on whichever replica Temporal chooses. It is imported only in a cluster."""
