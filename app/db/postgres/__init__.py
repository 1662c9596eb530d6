"""All that is particular to PostgreSQL. It is imported only if that is the database."""
