"""A run on disk: its folder, checkpoints, history and summary."""
