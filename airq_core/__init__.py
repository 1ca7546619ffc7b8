"""The core library: AQI, data sources, the store, models, verification and alerts. Nothing here imports Prefect."""

__version__ = "0.3.0"
