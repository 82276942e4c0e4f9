"""Translation with the Transformer."""
