"""A class or a number for a text, or for a pair of texts."""
