"""Model families that take images."""
