"""A project outside paddle-zoo that brings its own model, data and task. See docs/guides/extending.md."""
