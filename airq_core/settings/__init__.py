"""Settings: `root` loads and validates them. Most other modules each define one table of `airq.toml`."""
