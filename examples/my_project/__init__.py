"""A project outside paddle-zoo that brings its own model, data and task. See docs/extending.md."""
