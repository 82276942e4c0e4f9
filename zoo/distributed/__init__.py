"""Data parallelism: several processes, called ranks, that train one model together."""
