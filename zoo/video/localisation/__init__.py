"""Temporal action localisation: C-TCN."""
