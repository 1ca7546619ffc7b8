"""Typed values without I/O: variables, places, forecasts, alert episodes and dispersion grades."""
