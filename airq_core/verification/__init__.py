"""Scores of forecasts and alerts, for backtests and for the stored forecasts of the service."""
