"""Tools from OpenAPI and Swagger documents."""
