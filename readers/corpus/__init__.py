"""Text corpora: their lines, their vocabularies, and streams of tokens for language models."""
