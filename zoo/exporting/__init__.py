"""Exports: writing a model's graphs, checking them against the model, and running them in its place."""
