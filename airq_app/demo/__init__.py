"""The offline demonstration: the real flows run against a mock feed server that serves a recorded episode."""
