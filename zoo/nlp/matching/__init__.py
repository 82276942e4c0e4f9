"""Finding the text that matches a query."""
