"""Pretraining an encoder on plain text: masked tokens and next sentence."""
