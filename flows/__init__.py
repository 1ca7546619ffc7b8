"""The four Prefect flows. Each is a sequence of tasks."""
