"""Pictures of predictions, for every task."""
