"""Models of video features."""
