"""Files in, checked NumPy batches out. Nothing here imports Paddle."""
