"""The ids that every vocabulary starts with, as in Paddle's released ones."""

PAD, END, UNKNOWN = 0, 1, 2  # padding also starts a sentence
