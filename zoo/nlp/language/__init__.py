"""Language modelling with an LSTM."""
