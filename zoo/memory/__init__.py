"""Predicting the memory that a step takes, and fitting the step into what there is."""
