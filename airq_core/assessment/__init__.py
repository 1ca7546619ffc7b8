"""Assessment of past air quality: attainment of annual targets, and weather normalization."""
