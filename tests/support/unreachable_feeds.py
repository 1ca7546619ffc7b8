"""Environment variables that point every feed at a closed loopback port, so a test without a mock fails locally."""

UNREACHABLE_URL = "http://127.0.0.1:9"
_URL_SETTINGS = "FEEDS__CNEMC", "FEEDS__ARCHIVE", "WEATHER__FORECAST", "WEATHER__HISTORY", "WEATHER__CAMS"
UNREACHABLE_FEED_ENVIRONMENT = {f"AIRQ_{name}_URL": UNREACHABLE_URL for name in _URL_SETTINGS}
