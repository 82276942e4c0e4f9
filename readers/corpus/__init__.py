"""Text corpora: streams of tokens for language models."""
