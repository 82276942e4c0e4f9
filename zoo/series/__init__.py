"""Forecasting a time series."""
