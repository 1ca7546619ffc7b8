"""The registry of feeds. Each module declares `STEPS` and `CHECKS`, as `feed_contract` defines them."""

# In the order in which they are fetched: observations, then guidance. A feed of observations also needs a rank in
# `airq_core.domain.observation_sources`.
FEED_MODULES = (
    "airq_core.sources.cnemc.feed",
    "airq_core.sources.archive.feed",
    "airq_core.sources.open_meteo.feed",
)
