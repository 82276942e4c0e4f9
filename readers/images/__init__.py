"""Finding, decoding and transforming image files."""
