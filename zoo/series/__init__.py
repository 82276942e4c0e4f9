"""Forecasting a time series with an LSTM."""
