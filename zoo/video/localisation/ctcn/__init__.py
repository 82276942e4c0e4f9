"""C-TCN (Li et al., 2019)."""
