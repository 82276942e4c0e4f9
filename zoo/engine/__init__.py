"""Training, evaluation and storage for any task. Nothing here names a model."""
