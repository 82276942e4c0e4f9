"""Training and evaluation for any task. Nothing here names a model. Importing it imports Paddle."""

from zoo.runs import checkpoint, weights

__all__ = ["checkpoint", "weights"]  # where the first release had them
