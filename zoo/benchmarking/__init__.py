"""Benchmarks. This process only directs: Paddle and PyTorch run in its children, fresh ones for each round."""
