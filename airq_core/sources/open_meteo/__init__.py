"""The Open-Meteo feed: live forecasts of weather and of CAMS pollutants, and the backfill of past forecasts."""
