"""A project outside paddle-zoo with its own model, data and task. See docs/guides/extending.md."""
