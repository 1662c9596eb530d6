"""The folder that agents work in."""
