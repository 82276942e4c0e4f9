"""`zoo doctor`: what this machine can do, and what to fix."""
