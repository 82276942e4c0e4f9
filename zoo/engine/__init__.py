"""Training and evaluation for any task. Nothing here names a model."""
