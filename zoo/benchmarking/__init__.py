"""Benchmarks. This process only coordinates: Paddle and PyTorch run in child processes, new ones for each round.

A "side" is one thing that is timed: paddle-zoo, its baseline, or an export. The baseline, PyTorch or stock Paddle, is
called `rival` in the code because that is its key in the stored results. A `Sample` is one timing of several steps.
"""
