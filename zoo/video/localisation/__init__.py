"""Temporal action localisation: C-TCN and BMN."""
