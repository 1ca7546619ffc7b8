"""Operating an installation: backups, health checks, retention, and recovery from bad settings or clocks."""
