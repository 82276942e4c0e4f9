"""Machine translation with the Transformer or an LSTM seq2seq."""
