"""Text files: their encoding, lines, delimited rows and JSON, and the class lists and vocabularies in them."""
