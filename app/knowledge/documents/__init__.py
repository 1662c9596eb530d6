"""The users' documents: their record, their indexes and their search."""
