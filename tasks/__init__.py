"""Prefect tasks: thin wrappers that give each step of a flow a name and a timeout."""
