"""Turns a file of any kind into passages of text."""
