"""A pydantic-ai `Agent` as a durable step."""
