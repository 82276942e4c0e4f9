"""The `train` command, from a job to the ranks that each run a trainer."""
