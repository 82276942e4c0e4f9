"""Weights from elsewhere: fetching them, what they state about themselves, loading them, and converting them."""
