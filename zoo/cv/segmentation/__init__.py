"""Semantic segmentation: DeepLabv3+."""
